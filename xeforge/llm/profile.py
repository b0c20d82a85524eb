"""What was observed of the code, in words: its calls, launches, roofline position and builds."""

import math
from collections.abc import Iterable, Iterator, Mapping

from xeforge.facts import Build, Config, Launch, Operator, TensorFacts, Trace, item_bytes
from xeforge.llm.brief import Brief
from xeforge.problem import Call, Constant, TensorSpec

_MOST_LINES = 24  # of one list; a loop on the host can launch thousands of times


def describe_calls(brief: Brief) -> str:
    return _bullets(_call(call) for call in brief.calls)


def describe_launches(brief: Brief) -> str:
    trace = _trace(brief)
    times = iter(brief.launch_ms if len(brief.launch_ms) == len(trace.launches) else ())
    lines = [
        _launch(event, next(times, None)) if isinstance(event, Launch) else _operator(event)
        for event in _work(trace)
    ]
    timing = "Times are measured on the target." if brief.launch_ms else "No launch was timed."
    return f"In order, at benchmark size. {timing}\n{_bullets(lines)}" if lines else ""


def describe_roofline(brief: Brief) -> str:
    device, work = brief.context.device, _work(_trace(brief))
    lasting = [tensor for event in work for tensor in _tensors(event) if tensor.role != "temporary"]
    if not lasting:
        return ""
    needed, moved = _bytes(lasting), sum(_bytes(_tensors(event)) for event in work)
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
    return _bullets(dict.fromkeys(_build(build, brief) for build in _trace(brief).builds))


def _trace(brief: Brief) -> Trace:
    return next(iter(brief.context.traces), Trace())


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


def _config(config: Config) -> str:
    stages = {} if config.num_stages is None else {"num_stages": config.num_stages}
    return _pairs({**config.tiles, "num_warps": config.num_warps, **stages, **config.options})


def _launch(launch: Launch, ms: float | None) -> str:
    choice = f" (one of {len(launch.configs)} autotuned configs)" if launch.configs else ""
    time = "" if ms is None else f": {ms:.4g} ms"
    tensors = {name: _tensor(tensor) for name, tensor in launch.tensors.items()}
    scalars = {name: value for name, value in launch.scalars.items() if name not in launch.config.tiles}
    place = f"{launch.kernel}, grid {list(launch.grid)}"
    return f"{place}, {_config(launch.config)}{choice}{time}\n  {_pairs({**tensors, **scalars})}"


def _operator(operator: Operator) -> str:
    scope = "" if operator.on_input else ", on weights alone"
    return f"PyTorch {operator.name}{scope}: {', '.join(map(_tensor, operator.tensors))}"


def _build(build: Build, brief: Brief) -> str:
    return f"{build.kernel} with {_config(build.config)}: {'; '.join(_findings(build, brief)) or 'builds'}"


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
    }
    yield from (f"{count} {unit}" for unit, count in counts.items() if count is not None)
    if build.features:
        yield f"uses {', '.join(sorted(build.features))}"
    context = brief.context
    for violation in context.knowledge.violations(build, context.device, context.triton_version):
        yield f"{violation.severity} [{violation.id}] {violation.message}"
