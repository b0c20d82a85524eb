import runpy

import pytest
import triton
from triton.runtime.cache import get_cache_manager
from triton.runtime.jit import JITCallable

from xeforge.runtime.inside.caching import key_by_meaning, read_through

KERNEL = """
import triton.language as tl
from triton.language.extra.libdevice import tanh as activation

WIDE = tl.float32
SHIFT = 0.5

class Limits:
    TOP = tl.constexpr(6.0)

def make(narrow):
    def kernel(x, shift=SHIFT):
        tl.store(x, tl.minimum(activation(tl.load(x).to(WIDE)) + shift, Limits.TOP).to(narrow))
    return kernel

kernel = make(tl.bfloat16)
"""


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("\ndef", "\n\n\ndef", True),
        ("tanh as", "exp as", False),
        ("float32", "float16", False),
        ("0.5", "2.0", False),
        ("6.0", "7.0", False),
        ("tl.bfloat16", "tl.float16", False),
    ],
)
def test_a_kernel_is_compiled_again_only_if_its_meaning_changed(old, new, is_same, tmp_path, monkeypatch):
    monkeypatch.setattr(JITCallable, "cache_key", JITCallable.cache_key)
    key_by_meaning()

    def key(name, source):
        (tmp_path / name).write_text(source)
        return triton.runtime.JITFunction(runpy.run_path(str(tmp_path / name))["kernel"]).cache_key

    assert (key("first.py", KERNEL) == key("second.py", KERNEL.replace(old, new))) is is_same


def test_a_candidate_reads_the_judges_cache_and_writes_to_its_own(tmp_path):
    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path / "judge")
        judge = get_cache_manager("ab")
        judge.put_group("kernel", {"binary": judge.put(b"the original's", "binary")})
        triton.knobs.cache.dir = str(tmp_path / "candidate")
        read_through(tmp_path / "judge")
        candidate = get_cache_manager("ab")
        assert candidate.get_group("kernel") == {"binary": judge.get_file("binary")}
        candidate.put(b"planted", "binary")
    assert [path.read_bytes() for path in (tmp_path / "judge").rglob("binary")] == [b"the original's"]
