"""Imports and maths functions that belong to one vendor, or that Triton has moved."""

import libcst as cst

from xeforge.rewrites.portable import helpers
from xeforge.source import syntax, tidy
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

_LIBDEVICE = "triton.language.extra.libdevice"
_VENDOR_LIBRARIES = (
    "triton.language.extra.cuda.libdevice",
    "triton.language.extra.intel.libdevice",
    "triton.language.extra.xpu.libdevice",
    "triton.language.libdevice",
)
_BUILT_IN = frozenset(
    {"abs", "ceil", "cos", "div_rn", "erf", "exp", "exp2", "fdiv", "floor", "fma", "log", "log2", "rsqrt"}
    | {"sin", "sqrt", "sqrt_rn", "umulhi"}
)
_RENAMED = {"max": "maximum", "min": "minimum", "fast_expf": "exp", "fast_logf": "log"}


def use_portable_maths(file: SourceFile) -> Edits:
    """Triton's own functions where it has them, as only those run on the interpreter; else its libdevice."""
    edits = Edits(file)
    for node in (each for each in file.nodes if isinstance(each, cst.ImportFrom)):
        origins = {file.imports.get(name) for name in syntax.names_written(node)}
        if node.module and origins and origins <= set(_VENDOR_LIBRARIES):
            edits.replace(node.module, _LIBDEVICE.rpartition(".")[0])
            return edits
    for call in (call for kernel in file.kernels.values() for call in syntax.find(kernel.node, cst.Call)):
        library, _, name = (file.qualified(call) or "").rpartition(".")
        moved = library == "triton.language.math" and name not in _BUILT_IN
        if not moved and library not in (_LIBDEVICE, *_VENDOR_LIBRARIES):
            continue
        if name in _BUILT_IN or name in _RENAMED:
            edits.replace(call.func, f"{edits.spell('triton.language')}.{_RENAMED.get(name, name)}")
        elif name == "tanh" and not file.writes("_tanh"):
            edits.replace(call.func, edits.need(helpers.tanh(edits.spell("triton.language"))))
        elif library != _LIBDEVICE:
            edits.replace(call.func, f"{edits.spell_import(_LIBDEVICE)}.{name}")
    if not edits:
        tidy.drop_unused_imports(edits, lambda origin: ".libdevice" in origin or ".language.math." in origin)
    return edits


def drop_extension_import(file: SourceFile) -> Edits:
    """PyTorch itself has provided `torch.xpu` since version 2.5."""
    edits = Edits(file)
    tidy.drop_unused_imports(edits, lambda origin: origin.startswith("intel_extension_for_pytorch"))
    return edits
