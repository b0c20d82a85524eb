"""What can be tuned in a file's kernels, and the file with chosen configs behind `@triton.autotune`."""

from collections.abc import Mapping, Sequence

from xeforge.facts import Config
from xeforge.proposal import Context, Tunable
from xeforge.rewrites.tuning.expose import expose_tiles
from xeforge.rewrites.tuning.install import install
from xeforge.rewrites.tuning.knobs import knobs_of
from xeforge.rewrites.tuning.space import search_space
from xeforge.rewrites.tuning.unmeasured import without_timing
from xeforge.source.file import parsed
from xeforge.source.tidy import tidied


def tunables(source: str, context: Context) -> tuple[Tunable, ...]:
    """One for each kernel that the traces saw launched and whose launches can be rewritten."""
    file, found = parsed(source), []
    for name in [kernel.name for kernel in file.launched]:
        knobs = knobs_of(expose_tiles(file, name, context), context)
        if knobs and (space := search_space(knobs, context)):
            found.append(Tunable(name, knobs.current, space, without_timing(knobs, space, context)))
    return tuple(found)


def with_configs(source: str, configs: Mapping[str, Sequence[Config]], context: Context) -> str:
    """`configs` holds, by kernel name, members of the spaces that `tunables` gave."""
    original = parsed(source)
    for name, chosen in configs.items():
        file = parsed(source)
        knobs = knobs_of(expose_tiles(file, name, context), context) if name in file.kernels else None
        if (
            knobs is None
            or not chosen
            or any(each.tiles.keys() != knobs.current.tiles.keys() for each in chosen)
        ):
            raise ValueError(
                f"These configs do not fit {name}. Take them from tunables() on the same source."
            )
        source = install(knobs, chosen, context.device.vendor).apply()
    return tidied(original, source, original.exports)
