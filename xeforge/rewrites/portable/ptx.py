"""Inline PTX. Straight runs of known instructions become Triton; anything else is refused by name."""

import functools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from xeforge.rewrites.portable import helpers
from xeforge.rewrites.portable.branches import is_reached
from xeforge.rewrites.portable.hazard import Hazard
from xeforge.rewrites.portable.libraries import LIBDEVICE
from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile

_PARAMETERS = ("asm", "constraints", "args", "dtype", "is_pure", "pack")
# By instruction, without the modifiers that only say how exact it is. {0} is the first source operand.
_ON_FLOATS = {
    "tanh": "{tanh}({0})",
    "ex2": "{tl}.exp2({0})",
    "lg2": "{tl}.log2({0})",
    "sin": "{tl}.sin({0})",
    "cos": "{tl}.cos({0})",
    "sqrt": "{tl}.sqrt({0})",
    "rsqrt": "{tl}.rsqrt({0})",
    "abs": "{tl}.abs({0})",
    "min": "{tl}.minimum({0}, {1})",
    "max": "{tl}.maximum({0}, {1})",
    "fma": "{tl}.fma({0}, {1}, {2})",
    "mad": "{tl}.fma({0}, {1}, {2})",
    "rcp": "(1.0 / {0})",
    "div": "({0} / {1})",
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "({0} * {1})",
    "neg": "(-{0})",
    "mov": "{0}",
    "cvt.rni": "{libdevice}.rint({0})",
    "cvt.rzi": "{libdevice}.trunc({0})",
    "cvt.rmi": "{tl}.floor({0})",
    "cvt.rpi": "{tl}.ceil({0})",
}
_ROUNDED_TO_NEAREST = {"sqrt": "{tl}.sqrt_rn({0})", "div": "{tl}.div_rn({0}, {1})"}
_ON_BITS = {
    "and": "({0} & {1})",
    "or": "({0} | {1})",
    "xor": "({0} ^ {1})",
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul.lo": "({0} * {1})",
    "shl": "({0} << {1})",
    "shr": "({0} >> {1})",
    "mov": "{0}",
}
_EXACTNESS = ("approx", "ftz", "full", "rn")
_FLOAT_TYPES = {
    "f32": "float32",
    "f16": "float16",
    "bf16": "bfloat16",
    "f16x2": "float16",
    "bf16x2": "bfloat16",
}


class _UnknownError(Exception):
    """Says what about the assembly cannot be translated."""


@dataclass(frozen=True)
class _Names:
    tl: str = "tl"
    tanh: str = "{tanh}"
    libdevice: str = "{libdevice}"


def inline_ptx(file: SourceFile) -> Iterator[Hazard]:
    for kernel in file.kernels.values():
        for call in file.tl_calls(kernel.node.body, "inline_asm_elementwise"):
            if not is_reached(file, call, "xpu") or _is_intels(file, call):
                continue
            try:
                _translate(file, call, _Names())
            except _UnknownError as unknown:
                yield Hazard("no-inline-ptx", call, f"This PTX cannot be translated: {unknown}.")
            else:
                mend = functools.partial(_replace, call=call)
                yield Hazard("no-inline-ptx", call, "This PTX has an equivalent in Triton.", mend)


def _argument(file: SourceFile, call: cst.Call, name: str) -> cst.BaseExpression | None:
    given = syntax.argument(call, _PARAMETERS.index(name), name)
    value = given and file.value_of(given)
    return value.args[0].value if isinstance(value, cst.Call) and file.tl(value) == "constexpr" else value


def _is_intels(file: SourceFile, call: cst.Call) -> bool:
    """Intel's own assembly takes the constraint `rw`, which PTX lacks."""
    return "=rw" in str(syntax.literal(_argument(file, call, "constraints")))


def _replace(edits: Edits, call: cst.Call) -> None:
    tl = edits.spell("triton.language")
    draft = _translate(edits.file, call, _Names(tl))
    tanh = helpers.need_tanh(edits) if _Names.tanh in draft else ""
    libdevice = edits.spell_import(LIBDEVICE) if _Names.libdevice in draft else ""
    new = syntax.expression(_translate(edits.file, call, _Names(tl, tanh, libdevice)))
    stands_alone = isinstance(edits.file.parent(call), cst.Assign | cst.Return | cst.Arg)
    bare = stands_alone and "\n" not in draft
    edits.replace(call, new.with_changes(lpar=(), rpar=()) if bare else new)


def _translate(file: SourceFile, call: cst.Call, names: _Names) -> str:
    text, given, dtype, pack = (_argument(file, call, name) for name in ("asm", "args", "dtype", "pack"))
    assembly, lanes = syntax.literal(text), syntax.literal(pack)
    if isinstance(dtype, cst.Tuple | cst.List) or dtype is None:
        raise _UnknownError("it has several results")
    if not isinstance(assembly, str) or not isinstance(given, cst.List | cst.Tuple):
        raise _UnknownError("its text or its arguments are not written out")
    if given is not syntax.argument(call, 2, "args"):
        raise _UnknownError("its arguments are not listed in the call")
    steps = [_parse(line) for line in _instructions(assembly)]
    result = file.tl(dtype) or ""
    on_bits = result in ("int32", "uint32")
    if not steps or not (on_bits or result in _FLOAT_TYPES.values()):
        raise _UnknownError(f"its result is of type {syntax.code(dtype)}" if steps else "it is empty")
    tl = names.tl
    entering = (
        f".to({tl}.uint32, bitcast=True)" if on_bits else "" if result == "float32" else f".to({tl}.float32)"
    )
    registers = {
        f"${number}": syntax.code(syntax.operand(each.value)) + entering
        for number, each in enumerate(given.elements, 1)
    }
    for opcode, target, sources in steps:
        form = _on_bits(opcode, sources, lanes) if on_bits else _on_floats(opcode, result, lanes)
        operands = [registers.get(each) or _immediate(each, on_bits) for each in sources]
        if len(operands) != len(re.findall(r"\{\d\}", form)) or registers.keys().isdisjoint(sources):
            if opcode.startswith("mov.") and len(operands) == 1:
                registers[target] = operands[0]
                continue
            raise _UnknownError(f"`{opcode}` has unusual operands")
        registers[target] = form.format(*operands, **vars(names))
    if "$0" not in registers:
        raise _UnknownError("it gives no result")
    leaving = f".to({tl}.{result}, bitcast=True)" if on_bits else f".to({tl}.{result})"
    return registers["$0"] + ("" if result in ("float32", "uint32") else leaving)


def _instructions(assembly: str) -> list[str]:
    """Without comments, declarations and the braces of a scope."""
    lines = (line.strip(" \t\r\n{}") for line in re.sub(r"//.*", "", assembly).split(";"))
    return [line for line in lines if line and not line.startswith(".reg")]


def _parse(instruction: str) -> tuple[str, str, list[str]]:
    opcode, *rest = instruction.split(None, 1)
    target, *sources = (each.strip() for each in "".join(rest).split(","))
    return opcode, target, sources


def _on_floats(opcode: str, result: str, lanes: object) -> str:
    words = opcode.split(".")
    types = [word for word in words if word in _FLOAT_TYPES or (word == "b32" and words[0] == "mov")]
    name = ".".join(word for word in words if word not in (*types, *_EXACTNESS))
    fits = all(
        _FLOAT_TYPES.get(each, "float32") == result and lanes == 1 + each.endswith("x2") for each in types
    )
    if name not in _ON_FLOATS or not types or not fits:
        raise _UnknownError(f"`{opcode}` has no known equivalent that gives {result}")
    return _ROUNDED_TO_NEAREST.get(name, _ON_FLOATS[name]) if "rn" in words else _ON_FLOATS[name]


def _on_bits(opcode: str, sources: list[str], lanes: object) -> str:
    """PTX clamps a shift's count, and shifts a signed value in another way."""
    name, _, kind = opcode.rpartition(".")
    shifts = name in ("shl", "shr")
    plain = not shifts or (kind != "s32" and sources[-1:] and sources[-1] in map(str, range(32)))
    if name not in _ON_BITS or kind not in ("b32", "u32", "s32") or lanes != 1 or not plain:
        raise _UnknownError(f"`{opcode}` has no known equivalent on whole 32-bit values")
    return _ON_BITS[name]


def _immediate(operand: str, on_bits: bool) -> str:
    if on_bits and re.fullmatch(r"0|[1-9]\d*|0[xX][0-9a-fA-F]+", operand) and int(operand, 0) < 2**32:
        return operand
    if not on_bits and re.fullmatch(r"0[fF][0-9a-fA-F]{8}", operand):
        [number] = struct.unpack(">f", bytes.fromhex(operand[2:]))
        return f"{number!r}" if abs(number) < float("inf") else f'float("{number}")'
    if not on_bits and re.fullmatch(r"-?\d+\.\d*([eE][-+]?\d+)?", operand):
        return operand
    raise _UnknownError(f"the operand `{operand}` is not understood")
