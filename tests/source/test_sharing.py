import pytest

from tests.rewrites.chains import flat, program
from xeforge.source.file import SourceFile
from xeforge.source.sharing import may_share

LAUNCH = "flat[(1,)](x, y, 4, 4)"
FRESH = "y = torch.empty_like(x)"
APART = {
    "allocated": [FRESH, LAUNCH, "return y"],
    "allocated in the launch": ["flat[(1,)](x, x.new_zeros(4), 4, 4)"],
    "in either branch": ["if out:\n    y = x.clone()\nelse:\n    y = torch.zeros(4)", LAUNCH],
    "or left out": ["y = torch.empty(4) if out else None", LAUNCH],
    "a view of it": [FRESH, "y = y.view(-1, x.shape[0])[1:].T", LAUNCH],
    "filled first": [FRESH, "if out:\n    y.zero_()\ny[0] = 1", LAUNCH],
    "the caller's is forgotten": ["y = out", FRESH, LAUNCH],
    "handed on afterwards": [FRESH, LAUNCH, "out.append(y)", "x = out[0]"],
    "the input is the copy": ["x, y = x.clone(), out", LAUNCH],
}
SHARED = {
    "the caller's": ["y = out", LAUNCH],
    "a default": ["y = torch.empty_like(x) if out is None else out", LAUNCH],
    "a default by statement": ["y = out", f"if y is None:\n    {FRESH}", LAUNCH],
    "in place by a switch": [FRESH, "if out:\n    y = x", LAUNCH],
    "two views": [FRESH, "x = y[1:].contiguous()", LAUNCH],
    "allocated into": ["y = torch.zeros(4, out=out)", LAUNCH],
    "through a list": [FRESH, "out.append(y)", "x = out[0]", LAUNCH],
    "through an attribute": ["y = out.kept = torch.empty(4)", "x = out.kept", LAUNCH],
    "through a function": [FRESH, "x = out(y)", LAUNCH],
    "in the next round": [FRESH, f"for _ in range(2):\n    {LAUNCH}\n    x = y"],
    "by a second launch": [FRESH, LAUNCH, "if out:\n    flat[(1,)](y, y, 4, 4)"],
    "from a closure": [FRESH, "def get():\n    return y", "x = get()", LAUNCH],
    "as a fill's result": [FRESH, "x = y.zero_()", LAUNCH],
    "unpacked": [FRESH, "flat[(1,)](*out, 4, 4)"],
    "by a closure": [FRESH, f"def later():\n    {LAUNCH}", "y = x", "later()"],
}


@pytest.mark.parametrize("case", APART | SHARED)
def test_only_memory_that_is_fresh_on_every_path_is_apart(case):
    file = SourceFile(program(flat(), run=(APART | SHARED)[case], parameters="x, out=None"))
    assert may_share(file, file.kernels["flat"], "src", "dst") == (case in SHARED)
