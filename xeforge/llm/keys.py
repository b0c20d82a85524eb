"""Keys come from the environment and go to the model's server alone."""

import os
import re

from xeforge.errors import UsageError

KEY_VARIABLE = "XEFORGE_API_KEY"
SHORTEST_KEY_IN_CODE = 8  # hiding a stand-in key such as "none" would damage the code

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")


def own_key() -> str | None:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{KEY_VARIABLE} holds characters that no key has. Copy the key again.")
    return key or None


def redact(text: str, shortest: int = 4) -> str:
    """Hide every secret of the environment, since LiteLLM knows best which one it sent."""
    secrets = {value.strip() for name, value in os.environ.items() if _SECRET_NAME.search(name)}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, "[hidden]")
    return text
