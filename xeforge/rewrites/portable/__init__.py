"""The least change after which a file written for one vendor runs on the device of its inputs."""

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.portable.devices import follow_inputs, name_the_drivers_device, translate_vendor_calls
from xeforge.rewrites.portable.guards import drop_vendor_demands, widen_vendor_branches
from xeforge.rewrites.portable.libraries import drop_extension_import, use_portable_maths
from xeforge.rewrites.portable.options import guard_launch_options
from xeforge.source.edits import until_settled

_STEPS = (
    (name_the_drivers_device, "Triton's driver is not asked for the device"),
    (drop_vendor_demands, "checks for one vendor are gone"),
    (widen_vendor_branches, "branches that choose the kernel accept any GPU"),
    (translate_vendor_calls, "device calls go to the back end in use"),
    (follow_inputs, "tensors follow the inputs' device"),
    (guard_launch_options, "a vendor's launch options are passed on that vendor alone"),
    (use_portable_maths, "maths functions no longer depend on the vendor"),
    (drop_extension_import, "Intel's retired PyTorch extension is not imported"),
)


def make_portable(source: str, context: Context) -> Proposal[str] | None:
    done = []
    for step, effect in _STEPS:
        before, source = source, until_settled(source, step)
        if source != before:
            done.append(effect)
    return Proposal(source, f"Runs on any device: {'; '.join(done)}.") if done else None
