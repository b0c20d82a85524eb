"""The stages, device profiles, constraints, patterns and priors: YAML, validated on load."""

from xeforge.knowledge.base import Knowledge
from xeforge.knowledge.checks import Violation
from xeforge.knowledge.device import Device
from xeforge.knowledge.entries import Constraint, Entry, Pattern, Stage
from xeforge.knowledge.loader import load_knowledge

__all__ = ["Constraint", "Device", "Entry", "Knowledge", "Pattern", "Stage", "Violation", "load_knowledge"]
