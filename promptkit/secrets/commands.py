"""Read a command line far enough to tell where it may hold a credential."""

import re

HEADER_FLAGS = ("-H", "--header", "--proxy-header")
_LOGIN_FLAGS = ("-u", "-U", "--user", "--proxy-user")
ENVIRONMENT_FLAGS = ("-e", "--env")
# A short flag may follow others that take no value, and its value may be joined to it: `-sSume:pass`.
SHORT_FLAG = re.compile(r"(-(?:[fgiIkLNsSv]*[HuUb]|[dit]*e))(.*)", re.S)


def curl_credentials(flag: str, value: str) -> list[str] | None:
    """The user and password of `-u`, or the cookies of `-b`. None for any other argument."""
    if flag in _LOGIN_FLAGS and re.match(r"[^:]*:(?!//|\\)", value):
        return value.split(":", 1)
    return re.findall(r"=([^;]+)", value) if flag == "-b" and "=" in value else None
