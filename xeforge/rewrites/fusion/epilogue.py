"""The consumer's arithmetic, rewritten to run on the value that the producer is about to store."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import libcst as cst

from xeforge.rewrites.fusion.indices import Indices
from xeforge.rewrites.fusion.pairs import Pair
from xeforge.source import syntax
from xeforge.source.dataflow import Access
from xeforge.source.dtypes import Types, cast_parts
from xeforge.source.symbolic import Counter, Result, Symbol, of

_PLACES = ("program_id", "num_programs", "arange", "zeros", "full", "trans", "permute")


class CannotFuseError(Exception):
    """Something in the consumer has no counterpart in the producer."""


@dataclass(frozen=True)
class Epilogue:
    statements: list[Any]
    value: cst.BaseExpression  # to be stored
    parameters: dict[str, str]  # those that the producer gains: the consumer's name, and the new one


def write_epilogue(pair: Pair, tl: str) -> Epilogue:
    return _Writer(pair, tl).write()


class _Writer:
    def __init__(self, pair: Pair, tl: str) -> None:
        self.pair, self.tl, self.file = pair, tl, pair.producer.host.file
        self.flow, self.kernel = pair.consumer.flow, pair.consumer.flow.kernel
        self.own = syntax.names(pair.producer.flow.kernel.node)
        self.taken = self.own | {
            name.value for name, _ in syntax.variables(self.kernel.node) if self._is_global(name)
        }
        self.stored = self._stored_value()
        self.names = {name: self._existing(name) or self._fresh(name) for name in self.kernel.parameters}
        self.indices = Indices(pair, self.names, tl)
        self.names |= {
            name: self._fresh(name)
            for name in sorted(syntax.names_written(self.kernel.node.body) - self.names.keys())
        }
        self.loads = {access.call: access for access in self.flow.loads}
        self.input = self._fresh("produced")

    def write(self) -> Epilogue:
        if not self.indices.is_by_element(self.flow.writes[0].value):
            raise CannotFuseError
        store = self.flow.writes[0].call
        value = self._rewritten(syntax.argument(store, 1, "value") or store)
        needed, kept = syntax.names_read(value), list[Any]()
        for line in reversed(list(self._lines_before(self.file.statement_of(store)))):
            written = {self.names[name] for name in syntax.names_written(line)}
            if written & needed:
                kept.insert(0, self._rewritten(line))
                needed = (needed - written if syntax.simple(line) else needed) | syntax.names_read(kept[0])
        gained = {
            name: self.names[name] for name in self.kernel.parameters if self.names[name] in needed - self.own
        }
        unbound = needed & {self.names[name] for name in self.names.keys() - set(self.kernel.parameters)}
        clobbered = syntax.names_written(*kept) & {self.names[name] for name in self.kernel.parameters}
        in_branches = syntax.names_written(*(line for line in kept if isinstance(line, cst.If)))
        if unbound - in_branches or clobbered:
            raise CannotFuseError
        return Epilogue(*self._fed(kept, value), gained)

    def _lines_before(self, statement: cst.CSTNode) -> Iterator[Any]:
        """What runs before a statement, through the loops around it."""
        block = self.file.parent(statement)
        if not isinstance(block, cst.IndentedBlock):
            raise CannotFuseError
        if block is not self.kernel.node.body:
            yield from self._lines_before(self.file.parent(block) or block)
        yield from block.body[: block.body.index(statement)]

    def _is_global(self, name: cst.Name) -> bool:
        return self.file.scope_of(name) is self.file.module

    def _fresh(self, wanted: str) -> str:
        name = syntax.fresh_name(wanted, self.taken)
        self.taken.add(name)
        return name

    def _existing(self, parameter: str) -> str | None:
        """The producer's parameter that is given the same."""
        producer, consumer = self.pair.producer, self.pair.consumer
        same_type = self.pair.intermediate.dtype == self.pair.output.dtype
        if parameter == self.flow.writes[0].pointer or (
            same_type and parameter == self.pair.loads[0].pointer
        ):
            return self.pair.store.pointer
        scope = producer.flow.scopes[self.file.statement_of(self.pair.store.call)]
        for name in () if parameter in self.kernel.constexprs else producer.flow.kernel.parameters:
            is_plain = name not in producer.flow.kernel.constexprs and name != self.pair.store.pointer
            if (
                is_plain
                and scope[name] == of(Symbol(name))
                and producer.terms[Symbol(name)] == consumer.terms[Symbol(parameter)]
            ):
                return name
        return None

    def _stored_value(self) -> cst.BaseExpression:
        """Without the cast that only prepared it for memory."""
        value = syntax.argument(self.pair.store.call, 1, "value")
        if value is None or not syntax.names_read(value):
            raise CannotFuseError
        if parts := cast_parts(self.file, value):
            seen = self.pair.consumer.dtypes[self.pair.loads[0].pointer or ""]
            of_pointer = syntax.canonical(parts[1]).startswith(f"{self.pair.store.pointer}.")
            if of_pointer or {self.file.tl(parts[1])} == seen:
                return parts[0]
        return value

    def _fed(self, lines: list[Any], value: cst.BaseExpression) -> tuple[list[Any], cst.BaseExpression]:
        """The epilogue with the producer's value put in, under the producer's own name where that is safe."""
        uses = [
            name for part in (*lines, value) for name, _ in syntax.variables(part) if name.value == self.input
        ]
        values = {self.input: self.stored}
        if not isinstance(self.stored, cst.Name) and len(uses) > 1:
            return [*syntax.statements(f"{self.input} = {syntax.code(self.stored)}"), *lines], value
        for line in lines if isinstance(self.stored, cst.Name) and len(uses) == 1 else ():
            name, source = syntax.assignment(line) or ("", None)
            is_first = name not in syntax.names_written(*lines[: lines.index(line)])
            rewritten = name in syntax.names_written(*(each for each in lines if each is not line))
            if source is uses[0] and is_first and (not rewritten or self._is_last_use()):
                lines, values = [each for each in lines if each is not line], {name: self.stored}
                break
        return [syntax.substitute(line, values) for line in lines], syntax.substitute(value, values)

    def _is_last_use(self) -> bool:
        store, kernel = self.pair.store.call, self.pair.producer.flow.kernel
        reads = self.file.reads(syntax.code(self.stored), store)
        return self.file.statement_of(store) is kernel.body[-1] and len(reads) == 1

    def _rewritten(self, node: Any) -> Any:
        return syntax.replaced(node, dict(self._changes(node)))

    def _changes(self, node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
        if (new := self._counterpart(node)) is not None:
            new = syntax.expression(new) if isinstance(new, str) else new
            yield node, self.file.in_place_of(node, new)
            return
        for child in syntax.children(node):
            if child is not getattr(node, "attr", None) and child is not getattr(node, "keyword", None):
                yield from self._changes(child)

    def _counterpart(self, node: cst.CSTNode) -> cst.BaseExpression | str | None:
        value = self.flow.values.get(node)
        is_target = node is getattr(self.file.parent(node), "target", None)
        if (
            value
            and not is_target
            and not value.uniform
            and not any(isinstance(atom, Result) for atom in value.all_atoms)
        ):
            if (index := self.indices.translated(value)) is not None and (text := self.indices.spell(index)):
                return text
            if isinstance(node, cst.Name) and any(isinstance(atom, Counter) for atom in value.all_atoms):
                raise CannotFuseError
        match node:
            case cst.Name(value=name) if not self._is_global(node):
                return self.names[name]
            case cst.Name(value=name) if name in syntax.names_written(
                self.pair.producer.flow.kernel.node.body, self.pair.producer.flow.kernel.node.params
            ):
                raise CannotFuseError  # the producer has a variable that hides this global
            case cst.Subscript(value=inner):
                return self._rewritten(inner)  # type: ignore[no-any-return]
            case cst.Attribute(attr=cst.Name("T" | "shape" | "numel")) | cst.For() | cst.While():
                raise CannotFuseError
            case cst.Call():
                return self._call(node)
        return None

    def _call(self, call: cst.Call) -> cst.BaseExpression | str | None:
        value, dtype = cast_parts(self.file, call) or (None, None)
        if value in [load.call for load in self.pair.loads] and dtype and self.file.tl(dtype) == "float32":
            is_single = Types(self.file, None).of(self.stored) == "float32"
            return self.input if is_single else f"{self.input}.to({self.tl}.float32)"
        if call in self.loads:
            access = self.loads[call]
            return self._rounded() if access in self.pair.loads else self._load(access)
        if self.file.tl(call) == "expand_dims":
            return self._rewritten(call.args[0].value)  # type: ignore[no-any-return]
        helper = self.file.kernels.get(syntax.dotted(call.func) or "")
        helpers = [each.node for each in (helper, *self.file.helpers_of(helper))] if helper else []
        shapes = any(self.file.tl_calls(each, *_PLACES) or syntax.find(each, cst.Slice) for each in helpers)
        if shapes or self.file.tl(call) in (*_PLACES, "load"):
            raise CannotFuseError
        return None

    def _rounded(self) -> str:
        """The consumer computes in the intermediate's own type, so it is given that type."""
        dtype = self.pair.intermediate.dtype
        if dtype == self.pair.output.dtype:
            return f"{self.input}.to({self.pair.store.pointer}.dtype.element_ty)"
        if not (
            isinstance(dtype.atom, Symbol)
            and dtype.atom.name in ("torch.float16", "torch.bfloat16", "torch.float32")
        ):
            raise CannotFuseError
        name = dtype.atom.name.removeprefix("torch.")
        return (
            self.input
            if Types(self.file, None).of(self.stored) == name
            else f"{self.input}.to({self.tl}.{name})"
        )

    def _load(self, access: Access) -> str:
        offset = self.indices.translated(access.offset)
        text = None if offset is None else self.indices.spell(offset)
        bounds = None if offset is None else self.indices.mask_for(offset)
        if text is None or bounds is None:
            raise CannotFuseError
        address = self.names[access.pointer or ""] + ("" if text == "0" else f" + {text}")
        if not bounds:
            return f"{self.tl}.load({address})"
        mask = bounds[0] if len(bounds) == 1 else " & ".join(f"({each})" for each in bounds)
        own = syntax.argument(self.pair.store.call, 2, "mask")
        if isinstance(own, cst.Name) and offset and offset.lanes == self.pair.store.address.lanes:
            mask = own.value
        fill = syntax.argument(access.call, 2, "other")
        other = syntax.code(fill) if fill and not syntax.names_read(fill) else "0"
        return f"{self.tl}.load({address}, mask={mask}, other={other})"
