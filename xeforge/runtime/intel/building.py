"""A build's facts from Intel's tools, remembered by content. The judge's worker runs this."""

import contextlib
import functools
import hashlib
import uuid
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from xeforge.facts import Build
from xeforge.knowledge import Device
from xeforge.runtime.intel.machine_code import Code, ToolError, compile_recipe
from xeforge.runtime.intel.toolchain import Toolchain


@dataclass(frozen=True)
class Order:
    tools: Toolchain
    device: Device
    build: Build


@dataclass(frozen=True)
class _Failure:
    reason: str
    is_refusal: bool


_ANSWER: TypeAdapter[Code | _Failure] = TypeAdapter(Code | _Failure)


def build(backend: object, order: Order) -> Build:
    answer, kind = _remembered(order), order.tools.compile_check
    if isinstance(answer, Code):
        return replace(order.build, compile_check=kind, **asdict(answer))
    # An old front end refuses much that is right, so only a current one's word counts against a kernel.
    if answer.is_refusal and kind == "exact":
        return replace(order.build, compile_check=kind, error=answer.reason)
    return replace(order.build, not_compiled=answer.reason)


def _remembered(order: Order) -> Code | _Failure:
    tools, recipe, config = order.tools, str(order.build.recipe), order.build.config
    content = (_code_digest(), tools.name, order.device, recipe, replace(config, tiles={}))
    path = tools.cache / f"{hashlib.sha256(repr(content).encode()).hexdigest()}.json"
    with contextlib.suppress(OSError, ValidationError):
        return _ANSWER.validate_json(path.read_bytes())
    answer: Code | _Failure
    try:
        answer = compile_recipe(tools, order.device, recipe, config).code
    except ToolError as error:
        answer = _Failure(str(error), error.is_refusal)
        if not error.is_repeatable:
            return answer
    with contextlib.suppress(OSError):  # a read-only home costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        partial.write_bytes(_ANSWER.dump_json(answer))
        partial.replace(path)
    return answer


@functools.cache
def _code_digest() -> str:
    """Of the code that decides what an answer is, so that no other release's answers are read."""
    here = Path(__file__)
    files = [here, here.with_name("machine_code.py"), *sorted(here.parent.glob("foreign/*.py"))]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
