"""How much one program of a kernel holds, and how well that suits its warps."""

import math
from collections.abc import Mapping

from xeforge.facts import Launch, Scalar
from xeforge.proposal import Context
from xeforge.rewrites.each_kernel import Study
from xeforge.source import syntax
from xeforge.source.dataflow import Dataflow
from xeforge.source.file import Site
from xeforge.source.launch_values import passed_arguments
from xeforge.source.purity import is_pure
from xeforge.source.symbolic import Lane
from xeforge.source.tile_order import TileOrder
from xeforge.source.tiles import name_of

# A smaller launch is a unit test's, and says nothing of the sizes that the kernel is used at.
_TELLING_BYTES = 1 << 20


def is_telling(launch: Launch) -> bool:
    return sum(tensor.nbytes for tensor in launch.tensors.values()) >= _TELLING_BYTES


def runs_at_once(study: Study, order: TileOrder, programs: int) -> bool:
    """Whether so many programs were seen to be enough for all of a product's tiles."""
    return bool(study.launch and is_telling(study.launch)) and all(
        math.prod(launch.grid[axis] for axis in order.axes) <= programs for launch in study.launches
    )


def elements(lanes: tuple[Lane, ...], scalars: Mapping[str, Scalar]) -> int:
    return math.prod(lane.size.evaluate(scalars) or 1 for lane in lanes)


def largest_block(flow: Dataflow, scalars: Mapping[str, Scalar]) -> tuple[Lane, ...]:
    """The shape of the kernel's largest access."""
    shapes = (access.address.lanes for access in flow.accesses)
    return max(shapes, key=lambda lanes: elements(lanes, scalars), default=())


def block_on_host(study: Study, site: Site, lanes: tuple[Lane, ...]) -> str | None:
    """A block's size as a launch can write it, before a `//` or after one."""
    arguments, factors = passed_arguments(study.file, site, study.launch), []
    for lane in lanes:
        given = arguments.get(name_of(lane.size) or "")
        if given is not None and is_pure(study.file, given):
            factors.append(syntax.code(syntax.operand(given)))
        elif size := lane.size.evaluate(study.flow.constants):
            factors.append(str(size))
        else:
            return None
    product = " * ".join(factors)
    return f"({product})" if len(factors) > 1 else product or None


def likely_warps(context: Context, block: int) -> list[int]:
    """The warps that the device's priors give a block of this size, the best first."""
    priors = context.knowledge.priors(
        context.device, context.triton_version, "row", {"block": block}, "float32"
    )
    return [prior.num_warps for prior in priors]


def has_too_few_warps(context: Context, block: int, warps: int) -> bool:
    return warps < min(likely_warps(context, block))


def has_idle_warps(context: Context, block: int, warps: int) -> bool:
    return warps > 2 * max(likely_warps(context, block))
