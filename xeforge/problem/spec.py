"""From a YAML spec, as Xe-Forge and AI-bench write it, to calls."""

import difflib
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from xeforge.errors import InputError, did_you_mean
from xeforge.problem.document import Field, parse_document
from xeforge.problem.formula import suggest_dim
from xeforge.problem.layouts import natural_order
from xeforge.problem.records import Call, TensorSpec
from xeforge.problem.tensors import FLOATS, Dims, read_dtype, read_memory_format, read_number, read_tensor

VERSION = 1
MAX_SPEC_BYTES = 256 * 1024
MAX_CALLS = 256  # in one group

_TOP_KEYS = ("version", "inputs", "inits", "default_variant", "weights", "captured_us", "name", "description")
_ENTRY_KEYS = (
    *("params", "dims", "dtype", "flop", "mem_bytes", "bytes"),
    *("rtol", "atol", "memory_format", "name", "description"),
)
_PREFERRED_GROUPS = ("bench-gpu", "bench-xpu", "bench")

Fields = dict[str, Field]


def read_spec(path: Path, text: str, entry: str, variant: str | None = None) -> tuple[Call, ...]:
    """The timed calls, then those of the `ci` group."""
    document = parse_document(path, text)
    top = {key: field for key, field in document.keywords().items() if not field.is_empty}
    if "version" in top:
        _check_version(top["version"])
    groups = _groups(top)
    if not groups:
        raise document.error("the spec has no group of entries", "Add a list such as `ci` or `bench-gpu`.")
    shares = _timed_groups(path, top, groups, variant)
    calls: list[Call] = []
    for group, share in shares.items():
        found = _calls(top, group, entry)
        calls += [replace(call, timed=True, share=share / len(found)) for call in found]
    if "ci" in groups and "ci" not in shares:
        calls += _calls(top, "ci", entry)
    return tuple(calls)


def _check_version(field: Field) -> None:
    version = field.value()
    if type(version) not in (int, float) or not version >= VERSION:
        raise field.error(f"{version!r} is not a spec version", f"Write `version: {VERSION}`.")
    if version > VERSION:
        raise field.error(
            f"the spec has version {version}, and this xeforge reads {VERSION}", "Upgrade xeforge."
        )


def _groups(top: Fields) -> list[str]:
    """Any list of mappings is a group. Other keys are the author's notes, unless they look misspelt."""
    groups = []
    for key, field in top.items():
        if key in _TOP_KEYS:
            continue
        items = field.items() if field.is_list else [field]
        entries = [{name.lower() for name in item.mapping()} for item in items if item.is_mapping]
        is_group = any("dims" in keys or "params" in keys for keys in entries)
        if not is_group and difflib.get_close_matches(key, _TOP_KEYS, cutoff=0.75):
            raise field.error(f"{field.label} is not a key of the spec", did_you_mean(key, _TOP_KEYS))
        if entries and (field.is_list or key == "ci" or key.startswith("bench")):
            groups.append(key)
    return groups


def _timed_groups(path: Path, top: Fields, groups: list[str], variant: str | None) -> dict[str, float]:
    def named(name: str, line: int | None) -> str:
        if name.lower() not in groups:
            raise InputError(path, f"the spec has no group '{name}'", did_you_mean(name, groups), line)
        return name.lower()

    if variant:
        return {named(variant, None): 1.0}
    field = top.get("default_variant")
    default = named(field.text(), field.line) if field else None
    weights = top["weights"].mapping() if "weights" in top else {}
    if not weights:
        return {default or min(groups, key=_preference): 1.0}
    shares = {named(name, weight.line): _amount(weight, {}) for name, weight in weights.items()}
    if not math.isclose(total := sum(shares.values()), 1, abs_tol=0.02):
        raise top["weights"].error(f"the weights add up to {total:g}", "Make them add up to 1.")
    return dict(sorted(shares.items(), key=lambda item: (item[0] != default, -item[1])))


def _preference(group: str) -> tuple[object, ...]:
    family = [not group.startswith(prefix) for prefix in _PREFERRED_GROUPS]
    return group == "ci", group not in _PREFERRED_GROUPS, family, natural_order(group)


def _calls(top: Fields, group: str, entry: str) -> list[Call]:
    calls: list[Call] = []
    for keys, dims in _variants(top[group]):
        if len(calls) == MAX_CALLS:
            raise top[group].error(f"`{group}` has more than {MAX_CALLS} entries", "Split the group.")
        name = f"{group}#{len(calls) + 1}" if calls else group
        calls.append(_call(top, keys, dims, name, entry))
    return calls


def _variants(group: Field) -> Iterator[tuple[Fields, Dims]]:
    for item in group.items():
        keys = item.record(_ENTRY_KEYS)
        if "dims" not in keys:
            yield keys, {}
            continue
        tables = keys["dims"].items() if keys["dims"].is_list else [keys["dims"]]
        for dims in [table.mapping() for table in tables] or [{}]:
            yield keys, {name: field.value() for name, field in dims.items()}


def _call(top: Fields, keys: Fields, dims: Dims, name: str, entry: str) -> Call:
    dtype = read_dtype(keys["dtype"]) if "dtype" in keys else None
    memory_format = read_memory_format(keys["memory_format"]) if "memory_format" in keys else None
    inputs = top["inputs"].mapping() if "inputs" in top else {}
    args = tuple(read_tensor(field, dims, dtype, memory_format) for field in _params(keys, inputs))
    inits = [_init(item, dims) for item in top["inits"].items()] if "inits" in top else []
    traffic = keys.get("mem_bytes") or keys.get("bytes")
    return Call(
        name,
        entry,
        args,
        init_args=tuple(value for value, _ in inits) or None,
        dtype=_module_dtype(dtype, args),
        memory_format=memory_format,
        flop=_amount(keys["flop"], dims) if "flop" in keys else None,
        mem_bytes=_amount(traffic, dims) if traffic else None,
        rtol=_tolerance(keys.get("rtol")),
        atol=_tolerance(keys.get("atol")),
        dims=tuple(dims.items()),
        init_names=tuple(name for _, name in inits),
        args_from_file=not inputs,
    )


def _params(keys: Fields, inputs: Fields) -> list[Field]:
    if not inputs or "params" not in keys:
        return list(inputs.values())
    params = keys["params"].items()
    for param in params:
        if param.text() not in inputs:
            raise param.error(f"there is no input '{param.text()}'", did_you_mean(param.text(), inputs))
    return [inputs[param.text()] for param in params]


def _init(item: Field, dims: Dims) -> tuple[Any, str | None]:
    """The next positional constructor argument, and the dim that it came from."""
    labelled = item.mapping() if item.is_mapping else {"": item}
    if len(labelled) != 1:
        raise item.error("an item of `inits` must have one key", "Start each argument with its own `- `.")
    [(label, field)] = labelled.items()
    if field.is_list:
        return tuple(_init(part, dims)[0] for part in field.items()), None
    word, value = field.text(), field.value()
    if word in dims:
        return dims[word], word
    looks_like_a_dim = word.isupper() and difflib.get_close_matches(word, dims, cutoff=0.75)
    if isinstance(value, str) and (label.lower() == "dim" or looks_like_a_dim):
        raise field.error(f"there is no dim '{word}'", suggest_dim(word, dims))
    return value, None


def _module_dtype(entry_dtype: str | None, args: tuple[TensorSpec, ...]) -> str | None:
    return next((dtype for dtype in (entry_dtype, *(arg.dtype for arg in args)) if dtype in FLOATS), None)


def _amount(field: Field, dims: Dims) -> float:
    amount = float(read_number(field, dims))
    if amount < 0:
        raise field.error(f"{field.label} comes to {amount:g}", "It cannot be negative.")
    return amount


def _tolerance(field: Field | None) -> float | None:
    if field is None:
        return None
    value = field.value()
    if type(value) not in (int, float) or not value >= 0:
        raise field.error(f"{field.label} is {value!r}", "Give a number from 0 up, such as 1e-3.")
    return float(value)
