"""Ways for several agents to work together. Each is a short function on a workflow's ctx: read one, and write your own.

chaining, fanning, routing, planning, refining, graphs     one pattern each
wiring, conditions                                         a graph as data, and its checks
pattern, deciding, wording                                 what they share
structure                                                  an agent's parts and arrows, as it registers them
mermaid                                                    any agent, as a diagram
"""

from threadline.patterns.chaining import chain
from threadline.patterns.conditions import When
from threadline.patterns.fanning import parallel
from threadline.patterns.graphs import graph
from threadline.patterns.planning import orchestrator
from threadline.patterns.refining import Evaluation, evaluator_optimizer
from threadline.patterns.routing import router
from threadline.patterns.wiring import Connection

__all__ = [
    "Connection",
    "Evaluation",
    "When",
    "chain",
    "evaluator_optimizer",
    "graph",
    "orchestrator",
    "parallel",
    "router",
]
