"""Invented credentials, built from pieces so that no scanner takes this file for a leak."""

import base64
import hashlib


def noise(seed, length):
    encoded = base64.b64encode(hashlib.shake_128(seed.encode()).digest(length * 2)).decode()
    return "7" + encoded.replace("/", "").replace("+", "")[: length - 1]


TOKENS = {
    "anthropic-key": "sk-" + "ant-api03-" + noise("a", 90),
    "openai-key": "sk-" + "proj-" + noise("b", 60),
    "github-token": "gh" + "p_" + noise("c", 36),
    "gitlab-token": "gl" + "pat-" + noise("d", 20),
    "aws-key-id": "AK" + "IA" + noise("e", 16).upper(),
    "google-key": "AI" + "za" + noise("f", 35),
    "slack-token": "xo" + "xb-1234567890-" + noise("g", 24),
    "stripe-key": "sk" + "_live_" + noise("h", 24),
    "npm-token": "np" + "m_" + noise("i", 36),
    "pypi-token": "py" + "pi-Ag" + noise("j", 60),
    "huggingface-token": "h" + "f_" + noise("k", 34),
    "jwt": ".".join(["ey" + "J" + noise("l", 17), "ey" + "J" + noise("m", 30), noise("n", 43)]),
}
KEY = TOKENS["openai-key"]
PASSWORD = "n" + noise("password", 13)
KEY_LINES = [noise("first", 30) + "/+" + noise("line", 32), noise("second", 64), noise("last", 22) + "=="]
PRIVATE_KEY = "\n".join(
    ["-----BEGIN RSA " + "PRIVATE KEY-----", *KEY_LINES, "-----END RSA " + "PRIVATE KEY-----"]
)
