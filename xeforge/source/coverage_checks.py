"""Where coverage cannot be proven, the test by which the host can tell it before a launch."""

import math

import libcst as cst

from xeforge.facts import Launch
from xeforge.source import syntax
from xeforge.source.coverage import Walk
from xeforge.source.file import Site
from xeforge.source.host import Host
from xeforge.source.purity import is_pure
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ONE, Poly, of


def gap_test(host: Host, site: Site, walk: Walk, pointer: str, launch: Launch) -> str | None:
    """Code that is false only if the walk fills the dense tensor. None unless it is false for this launch."""
    arguments, tensor = host.arguments(site), site.arguments.get(pointer)
    numbers = [(arguments[name], each) for name, each in launch.scalars.items() if name in arguments]
    numbers += zip(host.grid(site) or (), launch.grid, strict=False)
    known = {value.atom: of(number) for value, number in numbers if isinstance(number, int)}

    def seen(value: Poly) -> int:
        return value.substitute(known).constant or 0

    steps = walk.steps()
    if steps is None or not isinstance(tensor, cst.Name) or pointer not in launch.tensors:
        return None
    tests, size = [(block, "<", extent) for block, extent in walk.short_blocks], ONE
    for stride, extent in sorted(steps, key=lambda step: tuple(map(seen, step))):
        tests += [(stride, "!=", size)] if stride != size else []
        size *= extent
    holds = all(0 < seen(b) <= seen(a) if sign == "<" else 0 < seen(a) == seen(b) for a, sign, b in tests)
    if not holds or seen(size) != math.prod(launch.tensors[pointer].shape):
        return None

    speller = Speller(_in_reach(host, site), "triton")
    sides = [(speller.spell(left), sign, speller.spell(right)) for left, sign, right in tests]
    if size != host.elements(host.tensor(arguments[pointer])):
        sides.append((f"{tensor.value}.numel()", "!=", speller.spell(size)))
    is_spelt = all(left and right for left, _, right in sides)
    return " or ".join(f"{left} {sign} {right}" for left, sign, right in sides) if is_spelt else None


def _in_reach(host: Host, site: Site) -> dict[str, Poly]:
    """What a line above the launch can write: the function's variables, and the launch's own expressions."""
    sizes = [each.value for each in site.grid.elements] if isinstance(site.grid, cst.Tuple) else []
    return dict(host.steps[site.statement].variables) | {
        syntax.code(syntax.operand(syntax.expression(syntax.canonical(node)))): host.value(
            node, site.statement
        )
        for node in (*site.arguments.values(), *sizes)
        if is_pure(host.file, node)
    }
