"""From a plan to a Triton file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xeforge.codegen.helpers import SAMPLES
from xeforge.codegen.hidden import HiddenBuiltins
from xeforge.codegen.host import write_forward
from xeforge.codegen.kernel import Kernel
from xeforge.codegen.program import Program, name_segments, write_program
from xeforge.codegen.splice import Additions, splice
from xeforge.facts import Config
from xeforge.graph.plan import Plan
from xeforge.graph.schedule import worth_keeping
from xeforge.proposal import Context, Tunable
from xeforge.source.snippets import autotune_code

__all__ = ["cached_kernels", "render", "tunables", "with_configs"]

HEADER = "{forward}() runs generated kernels where its guards allow, and {fallback}() elsewhere."
CACHE_HEADER = (
    "Terms of the weights are kept between calls, and rebuilt when a weight's version, address or device",
    f"changes, or one of {SAMPLES} sampled elements does. An edit that leaves the version alone (through",
    ".data, or in inference mode) and misses every sample goes unnoticed: call {refresh}() after one.",
)
REFRESH = '''\
def {refresh}(self):
    """Rebuild the kept terms of the weights at the next call."""
    self.{cache}.clear()
'''


def render(plan: Plan, context: Context) -> str:
    """The user's file, with the plan as the fast path of its forward."""
    program = write_program(plan, context)
    interface, names = plan.interface, program.plan.scope.names
    name, holder = (interface.entry, "") if interface.is_function else ("forward", "self.")
    own = {"forward": name, "fallback": names.new(f"_original_{name.lstrip('_')}")}
    own["cache"] = names.new("_weight_terms")
    own["refresh"] = names.new("refresh")
    arguments = ", ".join(p.name if p.positional else f"{p.name}={p.name}" for p in interface.forward)
    forward = write_forward(program, f"{holder}{own['fallback']}({arguments})", own["cache"])
    kernels = [_decorator(program, kernel, context) + kernel.definition() for kernel in program.kernels]
    caches = any(kernel.sampled for kernel in program.kernels)
    keeps = caches or any(kernel.is_kept for kernel in program.kernels)
    hidden = HiddenBuiltins(names)
    forward = [hidden.reached(line, interface.forward) for line in forward]
    attributes = {key: hidden.reached(code, interface.constructor) for key, code in interface.added.items()}
    additions = Additions(
        header=[line.format(**own) for line in (HEADER, *CACHE_HEADER * caches)],
        imports={"torch", "triton", "tl", *program.helpers.imports},
        definitions=[*program.helpers.definitions, *kernels, *hidden.definitions],
        attributes=attributes | ({own["cache"]: "{}"} if keeps else {}),
        forward=forward,
        old_forward=own["fallback"],
        methods=[REFRESH.format(**own)] * caches,
    )
    return splice(interface.source, interface.entry, additions)


def cached_kernels(plan: Plan) -> frozenset[str]:
    """The kernels that exit at once unless the weights have changed."""
    plan, _, names = name_segments(plan)
    return frozenset(name for segment, name in names.items() if plan.caches and worth_keeping(plan, segment))


def tunables(plan: Plan, context: Context) -> tuple[Tunable, ...]:
    kernels = [kernel for kernel in write_program(plan, context).kernels if not kernel.sampled]
    return tuple(Tunable(kernel.name, _shipped(plan, kernel)[0], kernel.space) for kernel in kernels)


def with_configs(plan: Plan, configs: Mapping[str, Sequence[Config]]) -> Plan:
    return replace(plan, configs={**plan.configs, **{name: tuple(each) for name, each in configs.items()}})


def _shipped(plan: Plan, kernel: Kernel) -> Sequence[Config]:
    return plan.configs.get(kernel.name) or kernel.space[:1]


def _decorator(program: Program, kernel: Kernel, context: Context) -> str:
    configs = _shipped(program.plan, kernel)
    return program.helpers.link(autotune_code(context.device.vendor, configs, kernel.elsewhere, kernel.keys))
