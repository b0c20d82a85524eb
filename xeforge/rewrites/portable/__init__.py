"""The least change after which a file written for one vendor and an older Triton runs on any GPU.

Each finder yields hazards, most with a mend. `xeforge lint` lists the same hazards.
"""

import functools
from collections.abc import Callable, Iterable, Iterator

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.portable import (
    addresses,
    blocks,
    calls,
    constants,
    devices,
    doubles,
    fills,
    guards,
    libraries,
    meta,
    narrow,
    options,
    properties,
    ptx,
    removed,
    warmups,
)
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.rewrites.portable.leftovers import clear_leftovers
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

Finder = Callable[[SourceFile], Iterator[Hazard]]

# In the order of mending, each with what its mends achieve.
FINDERS: dict[Finder, str] = {
    options.dropped_options: "launch options that Triton has dropped are gone",
    options.renamed_options: "launch options have their present names",
    removed.removed_names: "names that Triton has dropped are replaced",
    removed.removed_imports: "modules that no longer exist are not imported",
    removed.removed_keywords: "keywords that Triton has dropped are replaced",
    meta.open_keywords: "kernels name their constexprs",
    removed.stale_keys: "autotuners are keyed on their kernels' parameters alone",
    constants.plain_globals: "globals that kernels read are constexprs",
    blocks.block_pointers: "block pointers are masked pointers",
    guards.vendor_demands: "checks for one vendor are gone",
    guards.nvidia_or_amd: "Intel GPUs take NVIDIA's settings, not AMD's",
    guards.vendor_branches: "branches that choose the kernel accept any GPU",
    warmups.warmed_up_kernels: "a kernel that is compiled ahead is measured and launched alike on any GPU",
    properties.device_properties: "the device's properties are read under each vendor's names",
    properties.driver_questions: "the interpreter is not asked for a driver",
    properties.architecture_checks: "other vendors' GPUs count as architecture 80",
    calls.vendor_calls: "device calls go to the back end in use",
    calls.vendor_autocast: "autocast applies to the device in use",
    devices.fixed_devices: "tensors follow the inputs' device",
    options.foreign_options: "a vendor's launch options are passed on that vendor alone",
    options.warp_specialisation: "warps are specialised on NVIDIA alone",
    libraries.maths_imports: "libdevice is imported for every vendor",
    libraries.maths_functions: "maths functions no longer depend on the vendor",
    libraries.nvidia_extras: "",
    ptx.inline_ptx: "inline PTX is written in Triton",
    fills.unfilled_loads: "masked loads state their fill",
    addresses.signed_address_tables: "tables of addresses are unsigned",
    doubles.doubles: "fp64 scalars are narrowed to fp32, as the device has no fp64",
}
_MOST_ROUNDS = 8  # a mend can uncover a hazard, or write over the mend of one inside it


def make_portable(source: str, context: Context) -> Proposal[str] | None:
    constraints = context.knowledge.constraints
    binding = {each.id for each in constraints if each.applies(context.device, context.triton_version)}
    finders: dict[Finder, str] = {
        functools.partial(blocks.blocks_of_bools, context=context): "blocks of bools are still bytes",
        **FINDERS,
        functools.partial(narrow.narrow_tiles, context=context): "narrow dots are padded",
    }
    result, done = mended(source, lambda _, hazard: hazard.keeps_results or hazard.rule in binding, finders)
    effects = "; ".join(dict.fromkeys(finders[finder] for finder, _ in done))
    rules = tuple(dict.fromkeys(rule for _, rule in done))
    return Proposal(result, f"Runs on any device: {effects}.", rules) if done else None


def mended(
    source: str, wanted: Callable[[SourceFile, Hazard], bool], finders: Iterable[Finder] = FINDERS
) -> tuple[str, list[tuple[Finder, str]]]:
    """The source with the wanted hazards mended, and the finder and rule of each."""
    original = file = SourceFile(source)
    done = []
    for finder in finders:
        for _ in range(_MOST_ROUNDS):
            hazards = [each for each in finder(file) if each.mend and wanted(file, each)]
            edits = Edits(file)
            for mend in dict.fromkeys(filter(None, (each.mend for each in hazards))):
                mend(edits)
            if not edits or (changed := edits.apply()) == file.source:
                break
            file = SourceFile(changed)
            done += [(finder, each.rule) for each in hazards]
    while file is not original and (edits := clear_leftovers(original, file)):
        file = SourceFile(edits.apply())
    return file.source, done
