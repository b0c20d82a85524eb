"""The builds that a file's text spells out, put to the same checks as those that the gate observes."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import libcst as cst

from xeforge.facts import Build, Config, Dot, Scalar
from xeforge.knowledge import Constraint, Device
from xeforge.lint.numbers import choices, number
from xeforge.rewrites.portable import options, vendors
from xeforge.rewrites.portable.branches import is_reached
from xeforge.rewrites.portable.flows import flow_of
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.rewrites.portable.helpers import ONLY_ON
from xeforge.source import syntax
from xeforge.source.file import Kernel, Site, SourceFile
from xeforge.source.symbolic import Lane

Settings = Mapping[str, cst.BaseExpression]

# What the text leaves open gets a value that breaks no limit.
_HARMLESS_WARPS = 8
_HARMLESS_SIDE = 32
_SMALL_SIDE = 256
_DEFAULT_WARPS = cst.Integer("4")
_UNSEEN = "**"  # among a launch's settings, stands for those that arrive in a dictionary


def broken_limits(file: SourceFile, device: Device, rules: Sequence[Constraint]) -> Iterator[Hazard]:
    for kernel in file.kernels.values():
        said = set()
        for place, settings in _launches(file, kernel, device.vendor):
            for bound in choices(file, place):
                build = _build(file, kernel, settings, bound, device.vendor)
                for rule in rules:
                    if (
                        rule.check
                        and (cause := rule.check.breach(build, device))
                        and (rule.id, cause) not in said
                    ):
                        said.add((rule.id, cause))
                        yield Hazard(rule.id, place, f"`{kernel.name}`: {cause}")


def _launches(file: SourceFile, kernel: Kernel, vendor: str) -> Iterator[tuple[cst.Call, Settings]]:
    """Each config or launch that this vendor's GPU comes to, with all that it sets."""
    sites: Sequence[Site | None] = [s for s in file.sites_of(kernel) if is_reached(file, s.call, vendor)]
    configs = [
        config
        for config in (_configs(file, kernel.autotune) if kernel.autotune else ())
        if is_reached(file, config, vendor) and options.tuned_for(file, config) <= {vendor}
    ]
    for site in sites or [None]:
        given = {**kernel.defaults, **(site.arguments | _settings(file, site.call, vendor) if site else {})}
        if kernel.heuristics:  # they may set anything, the warps included
            keys = (syntax.literal(each.key) for each in syntax.find(kernel.heuristics, cst.DictElement))
            given |= {key: kernel.heuristics.decorator for key in keys if isinstance(key, str)}
        if site and site.starred and any(each.star == "*" for each in site.call.args):
            given = {name: value for name, value in given.items() if value is not kernel.defaults.get(name)}
        yield from ((config, given | _settings(file, config, vendor)) for config in configs)
        if site and not kernel.autotune:
            yield site.call, given


def _configs(file: SourceFile, tuner: cst.Decorator) -> Iterator[cst.Call]:
    """Those written in the decorator, or in a variable or function that it names. Pruning may spare any."""
    if not isinstance(tuner.decorator, cst.Call) or syntax.argument(tuner.decorator, 2, "prune_configs_by"):
        return
    pending: list[cst.CSTNode] = [*filter(None, [syntax.argument(tuner.decorator, 0, "configs")])]
    for code in pending:
        yield from (call for call in syntax.find(code, cst.Call) if file.qualified(call) == "triton.Config")
        for name, _ in syntax.variables(code):
            writes = [use for use, written in file.uses_of(name) if written]
            if len(writes) == 1 and file.scope_of(name) is file.module:
                statement = file.statement_of(writes[0])
                pending += [] if statement in pending else [statement]


def _settings(file: SourceFile, call: cst.Call, vendor: str) -> dict[str, cst.BaseExpression]:
    found = {name: item.value for name, item in options.items(call).items()}
    spread = [each.value for each in call.args if each.star == "**"]
    if not isinstance(call.func, cst.Subscript):
        spread += filter(None, [syntax.argument(call, 0, "kwargs")])
        found |= {"num_warps": warps} if (warps := syntax.argument(call, 1, "num_warps")) else {}
    for source in spread:
        if isinstance(source, cst.Dict):
            found |= {name: item.value for name, item in options.items(source).items()}
            spread += [each.value for each in source.elements if isinstance(each, cst.StarredDictElement)]
        elif isinstance(source, cst.Call) and syntax.dotted(source.func) == ONLY_ON.name:
            own = vendor in vendors.mentioned(*source.args[:1])
            found |= {name: item.value for name, item in options.items(source).items() if own}
        else:
            found[_UNSEEN] = source
    return found


def _build(
    file: SourceFile, kernel: Kernel, settings: Settings, bound: Mapping[str, Scalar], vendor: str
) -> Build:
    values = {name: number(file, node, bound) for name, node in settings.items()}
    intels: dict[str, Scalar] = {
        name: values[name] for name in ("grf_mode", "warp_size") if name in values and vendor == "xpu"
    }
    unsure = _UNSEEN in settings or None in intels.values()
    warps = number(file, settings.get("num_warps", _DEFAULT_WARPS), bound)
    intels = {
        name: options.present_spelling(name, value) for name, value in intels.items() if value is not None
    }
    config = Config({}, warps if isinstance(warps, int) and not unsure else _HARMLESS_WARPS, None, intels)
    known = {
        name: value for name, value in values.items() if name in kernel.constexprs and type(value) is int
    }
    if not _needs_shapes(file, kernel, max(known.values(), default=0)):
        return Build(kernel.name, config)
    flow = flow_of(file, kernel)
    sizes = {**flow.constants, **known}

    def side(lanes: Sequence[Lane], axis: int) -> int:
        return (
            next((lane.size.evaluate(sizes) for lane in lanes if lane.axis == axis), None) or _HARMLESS_SIDE
        )

    dots = [
        Dot(side(left.lanes, -2), side(right.lanes, -1), side(left.lanes, -1), "float32")
        if file.enclosing(dot.node, cst.If) is None and len(left.lanes) == len(right.lanes) >= 2
        else Dot(_HARMLESS_SIDE, _HARMLESS_SIDE, _HARMLESS_SIDE, "float32")
        for dot in flow.dots
        for left, right in itertools.pairwise(dot.arguments[:2])
    ]
    blocks = (
        math.prod({lane.axis: lane.size.evaluate(sizes) or 1 for lane in access.address.lanes}.values())
        for access in flow.accesses
        if not access.conditions
    )
    return Build(kernel.name, config, tuple(dots), max(blocks, default=0))


@functools.lru_cache(maxsize=16)
def _needs_shapes(file: SourceFile, kernel: Kernel, largest_tile: int) -> bool:
    """Following a kernel takes time, and small blocks with no dot break no limit."""
    bodies = [each.node.body for each in (kernel, *file.helpers_of(kernel))]
    written = (node.evaluated_value for body in bodies for node in file.find(cst.Integer, body))
    has_dot = any(file.tl_calls(body, "dot") for body in bodies)
    return has_dot or max([largest_tile, *written]) > _SMALL_SIDE
