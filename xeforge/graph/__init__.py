"""From a PyTorch reference to a plan. `capture` imports torch, so only workers import it."""

from xeforge.graph.lowering import start_plan
from xeforge.graph.plan import Plan
from xeforge.graph.records import CaptureError, Graph
from xeforge.graph.rules import GRAPH_RULES

__all__ = ["GRAPH_RULES", "CaptureError", "Graph", "Plan", "start_plan"]
