"""Calls of `torch.cuda` and `torch.xpu` go to the back end in use, and autocast to its device type."""

import functools
import re
from collections.abc import Iterator

import libcst as cst

from xeforge.rewrites.portable import helpers, vendors
from xeforge.rewrites.portable.branches import is_shared
from xeforge.rewrites.portable.devices import takes_device
from xeforge.rewrites.portable.hazard import Hazard, Mend, replacing, shown
from xeforge.rewrites.portable.inputs import device_asked, device_at, tensors_device
from xeforge.rewrites.portable.versions import is_for_older_releases
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

_SAME_NAMES = frozenset(
    {"synchronize", "current_device", "set_device", "device_count", "init", "is_initialized"}
    | {"current_stream", "set_stream", "stream", "Stream", "Event", "default_generators"}
    | {"graph", "graph_pool_handle", "make_graphed_callables", "is_current_stream_capturing"}
    | {"get_rng_state", "get_rng_state_all", "set_rng_state", "set_rng_state_all", "initial_seed", "seed"}
    | {"mem_get_info", "memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved"}
    | {"memory_stats", "reset_peak_memory_stats", "reset_accumulated_memory_stats"}
)
_FOUND_ELSEWHERE = ("is_available", "get_device_properties", "get_device_capability")
_QUERIES = {
    "get_device_name": helpers.DEVICE_NAME,
    "is_bf16_supported": helpers.SUPPORTS_BF16,
    "CUDAGraph": helpers.NEW_GRAPH,
    "XPUGraph": helpers.NEW_GRAPH,
}
_INDUCTORS_ALLOCATOR = "torch._C._dynamo.guards._empty_strided_cuda"
_TENSOR_TYPE = re.compile(r"torch\.cuda\.\w+Tensor")
_PROFILING = ("nvtx.", "profiler.", "cudart")
_QUEUES = {"cuda_stream": "cuda", "sycl_queue": "xpu"}
# With no device type given, these answer for CUDA.
_AUTOCAST_QUERIES = {
    "torch.is_autocast_enabled": "torch.is_autocast_enabled",
    "torch.get_autocast_gpu_dtype": "torch.get_autocast_dtype",
}
_AUTOCAST_PARAMETERS = ("enabled", "dtype", "cache_enabled")


def vendor_calls(file: SourceFile) -> Iterator[Hazard]:
    for node, vendor, member in _members(file):
        call = _call_of(file, node)
        is_tensor_type = member.endswith("Tensor")
        is_named = isinstance(file.parent(node), cst.Assign) and member in (*_SAME_NAMES, "device")
        in_use = (
            call
            or is_named
            or member == "default_generators"
            or (is_tensor_type and _is_argument(file, node))
        )
        if (
            in_use
            and not member.startswith("amp.")
            and member not in _FOUND_ELSEWHERE
            and is_shared(file, node)
        ):
            mend = _translation(file, node, call, member)
            cause = f"`torch.{vendor}.{member}` serves one vendor's GPUs"
            cause += "." if mend else ", and has no counterpart of that name."
            yield Hazard("vendor-call", node, cause, mend, [vendor])
    yield from _handles(file)


def _handles(file: SourceFile) -> Iterator[Hazard]:
    """A vendor's module under another name, what uses CUDA unnamed, and a stream's raw handle."""
    for node, origin in vendors.imported_names(file):
        is_named = isinstance(file.parent(node), cst.Assign)
        if origin in ("torch.cuda", "torch.xpu") and is_named and is_shared(file, node):
            mend = replacing(node, functools.partial(_backend_at, node=node))
            yield Hazard("vendor-call", node, f"`{origin}` serves one vendor's GPUs.", mend, [origin[6:]])
        elif origin == "triton.testing.do_bench_cudagraph" and is_shared(file, node):
            yield Hazard("vendor-call", node, f"{shown(node)} times with CUDA's graphs.", None, ["cuda"])
        elif origin == _INDUCTORS_ALLOCATOR and is_shared(file, node):
            mend = replacing(node, functools.partial(_allocator, node=node))
            yield Hazard("vendor-call", node, f"{shown(node)} allocates on CUDA.", mend, ["cuda"])
    for each in file.find_any(cst.SimpleString, cst.Attribute):
        if (
            isinstance(each, cst.SimpleString)
            and _TENSOR_TYPE.fullmatch(each.raw_value)
            and _is_argument(file, each)
        ):
            yield Hazard("vendor-call", each, f"{shown(each)} is a type of CUDA's tensors.", None, ["cuda"])
        if isinstance(each, cst.Attribute) and each.attr.value in _QUEUES and is_shared(file, each):
            cause = f"{shown(each)} is one vendor's handle: NVIDIA has `cuda_stream`, Intel `sycl_queue`."
            yield Hazard("vendor-call", each, cause, None, [_QUEUES[each.attr.value]])


def _backend_at(edits: Edits, node: cst.CSTNode) -> str:
    return f"{edits.need(helpers.BACKEND)}({device_at(edits, node)})"


def _allocator(edits: Edits, node: cst.CSTNode) -> str:
    allocation = (
        f"{edits.spell('torch.empty_strided')}(size, stride, dtype=dtype, device={device_at(edits, node)})"
    )
    return f"(lambda size, stride, dtype: {allocation})"


def _members(file: SourceFile) -> Iterator[tuple[cst.BaseExpression, str, str]]:
    """Each whole name from a vendor's module, with that vendor and the rest of the name."""
    for node, _ in vendors.imported_names(file):
        if found := vendors.vendor_member(file, node):
            yield node, *found


def _call_of(file: SourceFile, node: cst.CSTNode) -> cst.Call | None:
    parent = file.parent(node)
    return parent if isinstance(parent, cst.Call) and parent.func is node else None


def _is_argument(file: SourceFile, node: cst.CSTNode) -> bool:
    return isinstance(file.parent(node), cst.Arg)


def _translation(file: SourceFile, node: cst.CSTNode, call: cst.Call | None, member: str) -> Mend | None:
    if member.endswith("Tensor"):
        return _tensor_type(file, node, call, f"torch.{member}")
    if member.startswith(_PROFILING):
        return _profiling(file, node, member)
    if call is None and member == "device":
        return replacing(node, lambda edits: edits.need(helpers.ON_DEVICE))
    if call is None:
        mend = replacing(node, lambda edits: f"{_backend_at(edits, node)}.{member}")
        return mend if member in _SAME_NAMES else None
    if member in ("manual_seed", "manual_seed_all"):
        return replacing(node, lambda edits: edits.spell("torch.manual_seed"))
    if member == "empty_cache":
        return replacing(node, lambda edits: edits.need(helpers.EMPTY_CACHE))
    if member in ("device", "device_of", "_DeviceGuard") and len(call.args) == 1:
        return replacing(call, lambda edits: _guard(edits, call, member == "device_of"))
    if member == "current_device" and takes_device(file, call):
        return replacing(call, lambda edits: device_at(edits, call))
    if member in _QUERIES and not (member.endswith("Graph") and call.args):
        return replacing(call, lambda edits: f"{edits.need(_QUERIES[member])}({device_asked(edits, call)})")
    return functools.partial(_redirect, call=call, member=member) if member in _SAME_NAMES else None


def _profiling(file: SourceFile, node: cst.CSTNode, member: str) -> Mend | None:
    """Marks for NVIDIA's profiler are made on its GPUs alone, and a range becomes PyTorch's own."""
    if member == "nvtx.range" and (call := _call_of(file, node)) and len(call.args) == 1:
        is_plain = not (call.args[0].keyword or call.args[0].star)
        return (
            replacing(node, lambda edits: edits.spell("torch.profiler.record_function")) if is_plain else None
        )
    line = file.statement_of(node)
    match mark := syntax.simple(line):
        case cst.Expr(value=cst.Call(func=called)) if node in syntax.walk(called):
            text = syntax.code(mark)
            return replacing(line, lambda edits: f"if {edits.spell('torch.version.cuda')}:\n    {text}")
    return None


def _tensor_type(file: SourceFile, node: cst.CSTNode, call: cst.Call | None, on_host: str) -> Mend | None:
    """A tensor is made on the host and moved, and `x.type(...)` becomes `x.to(...)`."""
    if call and not any(each.keyword for each in call.args):
        given = ", ".join(each.star + syntax.code(each.value) for each in call.args)
        return replacing(call, lambda edits: f"{edits.spell(on_host)}({given}).to({device_at(edits, call)})")
    match cast := file.parent(file.parent(node) or node):
        case cst.Call(func=cst.Attribute(value=tensor, attr=cst.Name("type")), args=[_]) if not call:
            start = f"{syntax.code(tensor)}.to"
            return replacing(
                cast, lambda edits: f"{start}({device_at(edits, node)}, {edits.spell(on_host)}.dtype)"
            )
    return None


def _guard(edits: Edits, call: cst.Call, of_tensor: bool) -> str:
    """A guard is kept, since a launch goes to the current card, wherever its tensors are."""
    given = call.args[0].value
    if device := f"{syntax.code(given)}.device" if of_tensor else tensors_device(edits.file, given):
        return f"{edits.spell('torch.accelerator.device_index')}({device}.index)"
    return f"{edits.need(helpers.ON_DEVICE)}({syntax.code(given)})"


def _redirect(edits: Edits, call: cst.Call, member: str) -> None:
    edits.replace(call.func, f"{edits.need(helpers.BACKEND)}({device_asked(edits, call)}).{member}")


def vendor_autocast(file: SourceFile) -> Iterator[Hazard]:
    for node, vendor, member in _members(file):
        if member.startswith("amp.") and is_shared(file, node) and not is_for_older_releases(file, node):
            name = member.rpartition(".")[2]
            known = name in ("autocast", "custom_fwd", "custom_bwd", "GradScaler")
            mend = functools.partial(_name_the_type, node=node, name=name) if known else None
            cause = f"`torch.{vendor}.amp.{name}` acts on one vendor's GPUs alone."
            yield Hazard("vendor-autocast", node, cause, mend, [vendor])
    for call in file.find(cst.Call):
        if not call.args and file.qualified(call) in _AUTOCAST_QUERIES:
            yield from [_autocast_query(file, call)] if is_shared(file, call) else []


def _autocast_query(file: SourceFile, call: cst.Call) -> Hazard:
    general = _AUTOCAST_QUERIES[file.qualified(call) or ""]
    mend = replacing(call, lambda edits: f"{edits.spell(general)}({device_at(edits, call)}.type)")
    return Hazard("vendor-autocast", call, f"{shown(call)} answers for CUDA.", mend, ["cuda"])


def _name_the_type(edits: Edits, node: cst.BaseExpression, name: str) -> None:
    call = _call_of(edits.file, node)
    keyword = {"autocast": "", "GradScaler": ""}.get(name, "device_type=")
    general, kind = edits.spell(f"torch.amp.{name}"), f"{keyword}{device_at(edits, node)}.type"
    if call is None:
        is_decorator = isinstance(edits.file.parent(node), cst.Decorator)
        partial = "" if is_decorator else edits.spell("functools.partial")
        edits.replace(node, f"{general}({kind})" if is_decorator else f"{partial}({general}, {kind})")
        return
    given = [syntax.code(each.with_changes(comma=cst.MaybeSentinel.DEFAULT)).strip() for each in call.args]
    if name == "autocast":  # the general one takes them in another order
        plain = [not (each.keyword or each.star) for each in call.args]
        given = [
            f"{_AUTOCAST_PARAMETERS[place]}={text}" if plain[place] else text
            for place, text in enumerate(given)
        ]
    edits.replace(call, f"{general}({', '.join([*given, kind] if keyword else [kind, *given])})")
