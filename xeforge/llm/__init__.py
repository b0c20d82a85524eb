"""A language model as a proposer. DSPy and LiteLLM are imported only once a model is used."""

from xeforge.llm.brief import Brief
from xeforge.llm.proposer import Proposer
from xeforge.llm.records import Attempt, Usage
from xeforge.llm.settings import ModelSettings

__all__ = ["Attempt", "Brief", "ModelSettings", "Proposer", "Usage"]
