"""Builds a launch for the target, and reads facts from Triton's IR."""

import ast
import contextlib
import functools
import inspect
import math
import re
import types
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction

from xeforge.facts import Build, Dot, Feature
from xeforge.runtime.inside.backend import Backend
from xeforge.runtime.inside.faults import explain
from xeforge.runtime.inside.launches import Intercepted
from xeforge.runtime.inside.recipes import recipe

_DOT = re.compile(
    r"tt\.dot [^:]*?(?:inputPrecision = (\w+))?(?: \{[^}]*\})?"
    r" : tensor<((?:\d+x)+)(\w+)> \* tensor<((?:\d+x)+)"
)
_BLOCK = re.compile(r"tensor<((?:\d+x)+)")
_DTYPES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "i8": "int8",
    "f8E4M3FN": "float8_e4m3fn",
    "f8E5M2": "float8_e5m2",
}
_FEATURES: dict[Feature, re.Pattern[str]] = {
    "atomic": re.compile(r"tt\.atomic_"),
    "atomic_16bit_bitwise": re.compile(r"tt\.atomic_rmw (and|or|xor),.*ptr<i16>"),
    "block_pointer": re.compile(r"tt\.make_tensor_ptr"),
    "descriptor": re.compile(r"tt\.descriptor_"),
    "fp64": re.compile(r"[ <x]f64\b"),
    "inline_ptx": re.compile(r"tt\.elementwise_inline_asm"),
    "masked_load_without_fill": re.compile(r"tt\.load %[\w#]+, %[\w#]+ [^,%]*: (tensor<|!tt)"),
    "warp_specialize": re.compile(r"tt\.warp_specialize"),
}

_CALL_STACK = 128 << 10  # a libdevice call reserves it, and Intel's driver counts it as spilled
_FRONT_ENDS_KEPT = 200

# Most of a candidate's kernels are those of the candidate before it.
_front_ends: dict[object, Any] = {}


def build(backend: Backend, launch: Intercepted) -> Build:
    blank = Build(launch.name, launch.config)
    if not backend.on_gpu and not _go_offline(front_end_only=backend.setup.vendor != "cuda"):
        return blank
    try:
        kernel = launch.build()
    except Exception as error:
        return replace(blank, error=explain(error))
    text = kernel.asm["ttir"]
    features = {feature for feature, pattern in _FEATURES.items() if pattern.search(text)}
    if any(
        ".extra.cuda" in (getattr(used, "__module__", None) or "") for used in _functions_used(launch.kernel)
    ):
        features.add("cuda_libdevice")
    spills = getattr(kernel, "n_spills", None)
    if backend.setup.vendor == "xpu" and "tt.extern_elementwise" in text and (spills or 0) >= _CALL_STACK:
        spills = None
    return replace(
        blank,
        dots=tuple(dict.fromkeys(_dots(text))),
        largest_block=max((math.prod(_sizes(shape)) for shape in _BLOCK.findall(text)), default=1),
        features=frozenset(features),
        registers=getattr(kernel, "n_regs", None),
        spill_bytes=spills and spills * (4 if backend.setup.vendor == "cuda" else 1),  # NVIDIA counts words
        shared_bytes=getattr(kernel.metadata, "shared", None),
        **getattr(kernel, "for_intel", {"compile_check": "exact"}),
    )


def _sizes(shape: str) -> list[int]:
    return [int(size) for size in shape.split("x")[:-1]]


def _dots(text: str) -> Iterator[Dot]:
    for precision, left, dtype, right in _DOT.findall(text):
        (m, k), n = _sizes(left)[-2:], _sizes(right)[-1]
        yield Dot(m, n, k, _DTYPES.get(dtype, dtype), precision or "ieee")


def _functions_used(kernel: Any) -> Iterator[Any]:
    """What a kernel and its helpers call. The IR cannot tell which libdevice the source named."""
    pending, seen = [kernel], {id(kernel)}
    while pending:
        current = pending.pop()
        for node in ast.walk(current.parse()):
            if isinstance(node, ast.Call):
                with contextlib.suppress(KeyError, AttributeError):
                    first, *rest = ast.unparse(node.func).split(".")
                    used = functools.reduce(getattr, rest, current.fn.__globals__[first])
                    yield used
                    is_users = isinstance(used, JITFunction) and inspect.getmodule(
                        used.fn
                    ) is inspect.getmodule(kernel.fn)
                    if is_users and id(used) not in seen:
                        seen.add(id(used))
                        pending.append(used)


@functools.cache
def _go_offline(front_end_only: bool) -> bool:
    """Compile for Hopper with no card. For another vendor, stop after the front end that all share."""
    if "nvidia" not in triton.backends.backends:
        return False
    triton.runtime.driver.set_active(
        types.SimpleNamespace(
            get_current_device=lambda: 0,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
        )
    )
    if front_end_only:
        JITFunction._do_compile = _front_end
    return True


def _front_end(
    kernel: Any,
    key: Any,
    signature: Any,
    device: Any,
    constexprs: Any,
    options: Any,
    attrs: Any,
    warmup: bool,
) -> Any:
    built, _, target, compiler, _ = kernel.device_caches[device]
    kernel.starting_line_number = 0  # so that the key depends on the kernel's text, and not on its place
    identity = kernel.cache_key, key, repr([value for value, _ in kernel.used_global_vals.values()])
    if identity not in _front_ends:
        context = ir.context()
        ir.load_dialects(context)
        compiler.load_dialects(context)
        options = replace(options, sanitize_overflow=False)
        module = kernel.ASTSource(kernel, signature, constexprs, attrs).make_ir(
            target, options, compiler.get_codegen_implementation(options), compiler.get_module_map(), context
        )
        _front_ends[identity] = types.SimpleNamespace(
            asm={"ttir": str(module)},
            metadata=None,
            for_intel=_for_intel(kernel, signature, constexprs, attrs),
        )
        if len(_front_ends) > _FRONT_ENDS_KEPT:
            del _front_ends[next(iter(_front_ends))]
    built[key] = _front_ends[identity]
    return built[key]


def _for_intel(kernel: Any, signature: Any, constexprs: Any, attrs: Any) -> dict[str, str]:
    """The fields of a build that let Intel's tools finish it later, should it come to matter."""
    try:
        return {"recipe": recipe(kernel, signature, constexprs, attrs)}
    except Exception as error:  # whatever cannot be written down says nothing against the kernel
        return {"not_compiled": str(error)}
