"""DSPy and LiteLLM, set up to contact nothing but the model and to log nothing that it sends."""

import logging
import os

# Both are read on import. The first stops a download of prices, the second a search for a .env file.
os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")

import litellm

# After LiteLLM: DSPy would otherwise import it lazily, which is not safe from several threads.
import dspy  # isort: skip

litellm.suppress_debug_info = True

# These quote URLs, headers and replies, any of which may hold a key. Failures are reported as attempts.
for name in ("LiteLLM", "openai", "httpx", "httpcore", "dspy.clients.lm"):
    logging.getLogger(name).setLevel(logging.CRITICAL)

__all__ = ["dspy", "litellm"]
