"""What was observed of the code, in words: its calls, launches, roofline position and builds."""

import math
from collections.abc import Iterable, Iterator, Mapping

from xeforge.facts import Build, Config, Launch, Operator, TensorFacts, Trace, item_bytes
from xeforge.llm.brief import Brief
from xeforge.problem import Call, Constant, TensorSpec

_MOST_LINES = 24  # of one list; a loop on the host can launch thousands of times


def describe_calls(brief: Brief) -> str:
    """Each entry point's first call leads, so that a long list loses none of them."""
    firsts = {call.entry: call for call in reversed(brief.calls)}
    ordered = sorted(brief.calls, key=lambda call: call is not firsts[call.entry])
    return _bullets(dict.fromkeys(map(_call, ordered)))


def describe_launches(brief: Brief) -> str:
    traces, lists = brief.context.traces, []
    is_timed = len(brief.launch_ms) == sum(len(trace.launches) for trace in traces)
    times = iter(brief.launch_ms if is_timed else ())
    for entry, trace in zip(brief.entry_points or [""], traces, strict=False):
        lines = [
            _launch(event, next(times, None)) if isinstance(event, Launch) else _operator(event)
            for event in _work(trace)
        ]
        if lines:
            lists.append(f"{entry}:\n" * (len(traces) > 1) + _bullets(lines))
    timing = "Times are measured on the target." if brief.launch_ms else "No launch was timed."
    return "\n".join([f"In order, at benchmark size. {timing}", *lists]) if lists else ""


def describe_roofline(brief: Brief) -> str:
    device, calls = brief.context.device, [_work(trace) for trace in brief.context.traces]
    kept = [
        [each for event in work for each in _tensors(event) if each.role != "temporary"] for work in calls
    ]
    lasting = [tensor for tensors in kept for tensor in tensors]
    if not lasting:
        return ""
    needed, moved = sum(map(_bytes, kept)), sum(_bytes(_tensors(event)) for work in calls for event in work)
    floors = {"memory": needed / device.bandwidth * 1e3}
    lines = [
        f"Inputs, weights and outputs are {needed / 1e6:.4g} MB: {floors['memory']:.3g} ms at "
        f"{device.bandwidth / 1e9:.0f} GB/s.",
        f"This code moves at least {moved / 1e6:.4g} MB, counting each tensor once per launch or operator.",
    ]
    if brief.flops:
        dtype = max(lasting, key=_tensor_bytes).dtype
        peak = device.peak_flops(dtype)
        floors["compute"] = brief.flops / peak * 1e3
        lines.append(
            f"The problem as written is {brief.flops / 1e9:.4g} GFLOP: {floors['compute']:.3g} ms at the "
            f"{dtype} peak of {peak / 1e12:.4g} TFLOP/s. At {brief.flops / max(needed, 1):.3g} FLOP a "
            f"byte it is bound by {max(floors, key=floors.__getitem__)}."
        )
    if brief.total_ms:
        share = max(floors.values()) / brief.total_ms
        lines.append(f"Measured: {brief.total_ms:.4g} ms a call, which is {share:.0%} of the roofline.")
    else:
        lines.append("All of this is estimated from the device's profile; nothing was timed on it.")
    return _bullets(lines)


def describe_builds(brief: Brief) -> str:
    builds = (build for trace in brief.context.traces for build in trace.builds)
    return _bullets(dict.fromkeys(_build(build, brief) for build in builds))


def _work(trace: Trace) -> list[Launch | Operator]:
    return [
        event for event in trace.events if isinstance(event, Launch) or event.kind not in ("allocate", "view")
    ]


def _tensors(event: Launch | Operator) -> Iterable[TensorFacts]:
    return event.tensors.values() if isinstance(event, Launch) else event.tensors


def _tensor_bytes(tensor: TensorFacts) -> int:
    """A broadcast axis takes no memory."""
    sizes = (size for size, stride in zip(tensor.shape, tensor.strides, strict=True) if stride)
    return math.prod(sizes) * item_bytes(tensor.dtype)


def _bytes(tensors: Iterable[TensorFacts]) -> int:
    largest_views = {tensor.buffer: _tensor_bytes(tensor) for tensor in sorted(tensors, key=_tensor_bytes)}
    return sum(largest_views.values())


def _bullets(lines: Iterable[str]) -> str:
    listed = [f"- {line}" for line in lines]
    rest = [f"- and {len(listed) - _MOST_LINES} more"] if len(listed) > _MOST_LINES else []
    return "\n".join(listed[:_MOST_LINES] + rest)


def _call(call: Call) -> str:
    built = "" if call.init_args is None else f"({', '.join(map(repr, call.init_args))})"
    weights = f", weights in {call.dtype}" if call.dtype else ""
    use = "timed and checked" if call.timed else "checked"
    if call.recorded:
        built, weights = built if call.init_args else "", ", and other arguments as the user passes them"
        use += ", with its backward pass" * (call.recorded.gradients != "none")
    return f"{call.entry}{built} on ({', '.join(map(_argument, call.args))}){weights}: {use}"


def _argument(argument: TensorSpec | Constant) -> str:
    if isinstance(argument, Constant):
        return repr(argument.value)
    values = f"in [{argument.range[0]}, {argument.range[1]})" if argument.range else None
    notes = filter(None, [values, *argument.transforms, argument.memory_format])
    return " ".join([f"{argument.dtype}{list(argument.shape)}", *notes])


def _tensor(tensor: TensorFacts) -> str:
    dense = tuple(math.prod(tensor.shape[axis + 1 :]) for axis in range(len(tensor.shape)))
    strides = "" if tensor.strides == dense else f" strides {list(tensor.strides)}"
    return f"{tensor.dtype}{list(tensor.shape)}{strides} ({tensor.role} #{tensor.buffer})"


def _pairs(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def describe_config(config: Config) -> str:
    stages = {} if config.num_stages is None else {"num_stages": config.num_stages}
    return _pairs({**config.tiles, "num_warps": config.num_warps, **stages, **config.options})


def _launch(launch: Launch, ms: float | None) -> str:
    choice = f" (one of {len(launch.configs)} autotuned configs)" if launch.configs else ""
    time = "" if ms is None else f": {ms:.4g} ms"
    tensors = {name: _tensor(tensor) for name, tensor in launch.tensors.items()}
    scalars = {name: value for name, value in launch.scalars.items() if name not in launch.config.tiles}
    place = f"{launch.kernel}, grid {list(launch.grid)}"
    return f"{place}, {describe_config(launch.config)}{choice}{time}\n  {_pairs({**tensors, **scalars})}"


def _operator(operator: Operator) -> str:
    scope = "" if operator.on_input else ", on weights alone"
    return f"PyTorch {operator.name}{scope}: {', '.join(map(_tensor, operator.tensors))}"


def _build(build: Build, brief: Brief) -> str:
    findings = "; ".join(_findings(build, brief)) or "builds"
    return f"{build.kernel} with {describe_config(build.config)}: {findings}"


def _findings(build: Build, brief: Brief) -> Iterator[str]:
    if build.error:
        yield f"does not build: {build.error[:600]}"
    for dot in dict.fromkeys(build.dots):
        precision = f" as {dot.precision}" if dot.dtype == "float32" else ""
        yield f"dot {dot.m}x{dot.n}x{dot.k} on {dot.dtype}{precision}"
    counts = {
        "elements in the largest block": build.largest_block or None,
        "registers": build.registers,
        "bytes spilt": build.spill_bytes,
        "bytes of shared memory": build.shared_bytes,
        "DPAS matrix instructions": build.dpas if build.dots else None,
        "2D block loads": build.block_loads if build.dots else None,
    }
    yield from (f"{count} {unit}" for unit, count in counts.items() if count is not None)
    if build.compile_check == "proxy":
        yield "these counts are from an older compiler, given the same tiles as block pointers"
    if build.dots and build.dpas == 0:
        yield "its dots do not reach the matrix units"
    if build.features:
        yield f"uses {', '.join(sorted(build.features))}"
    context = brief.context
    for violation in context.knowledge.violations(build, context.device, context.triton_version):
        yield f"{violation.severity} [{violation.id}] {violation.message}"
