"""Small files with one hazard each."""

from tests.rewrites.chains import flat, indented, program
from tests.rewrites.support import HEADER, KNOWLEDGE
from xeforge.lint import fix_source, lint_source

LAUNCH = "flat[(triton.cdiv(x.numel(), 64),)](x, y, x.numel(), BLOCK=64{})"


def host(*lines, top="", options=""):
    """A clean file, but for these lines before its launch."""
    run = [*lines, "y = torch.empty_like(x.contiguous())", LAUNCH.format(options), "return y"]
    return program(f"{top}\n" if top else "", flat(), run=run, parameters="x")


def computing(body, top=""):
    """A clean file, but for how its kernel makes `y` of `x`."""
    run = ["y = torch.empty_like(x.contiguous())", LAUNCH.format(""), "return y"]
    return program(f"{top}\n" if top else "", flat(body), run=run, parameters="x")


def kernel(body, launch="k[(1,)](a, b, n, s, B=64)", decorator="", parameters="A, C, n, s, B: tl.constexpr"):
    text = f"{decorator}\n@triton.jit\ndef k({parameters}):\n{indented(body)}\n"
    return f"{HEADER}\n{text}\n\ndef run(a, b, n, s):\n{indented(launch)}\n"


def findings(source, device="arc-b70", notes=False):
    return lint_source(source, KNOWLEDGE.device(device), KNOWLEDGE, notes)


def fixed(source, device="arc-b70"):
    return fix_source(source, KNOWLEDGE.device(device), KNOWLEDGE)
