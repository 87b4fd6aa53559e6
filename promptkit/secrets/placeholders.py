"""The mark that redaction leaves. Text that holds one is no longer what the model saw."""

import re

PLACEHOLDER = re.compile(r"\[REDACTED:[a-z-]+:[0-9a-f]{8}\]")


def placeholder(kind: str, tag: str) -> str:
    """It holds nothing that JSON escapes, so it reads the same at any depth of JSON within JSON."""
    return f"[REDACTED:{kind}:{tag}]"


MASK = placeholder("credential", "0" * 8)
"""What masking leaves. It is the same for all, since a tag made from a weak password would give it away."""


IMAGE = "image"


def stands_for_secret(placeholder: str) -> bool:
    """Whether it stands for one secret of the conversation, and not for any credential or for an image."""
    return placeholder != MASK and not placeholder.startswith(f"[REDACTED:{IMAGE}:")


def holds_placeholder(text: str) -> bool:
    return PLACEHOLDER.search(text) is not None


def within_placeholder(text: str, position: int) -> bool:
    """Its own `password:…` reads like a secret, when text that holds one is searched again."""
    nearby = PLACEHOLDER.finditer(text, max(position - 48, 0), position + 48)
    return any(found.start() <= position < found.end() for found in nearby)
