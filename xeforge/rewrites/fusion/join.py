"""The edits that make one launch of a pair: the producer's kernel, its launch, and the host code between."""

import functools
from dataclasses import dataclass
from typing import Any

import libcst as cst

from xeforge.rewrites.fusion.epilogue import CannotFuseError, Epilogue, write_epilogue
from xeforge.rewrites.fusion.pairs import Pair
from xeforge.source import syntax
from xeforge.source.dtypes import cast_parts
from xeforge.source.edits import Edits
from xeforge.source.file import Kernel, Site
from xeforge.source.launch_edits import insert_above
from xeforge.source.purity import is_check, is_pure, only_binds
from xeforge.source.symbolic import Symbol

_LONGEST_NAME = 56


@dataclass(frozen=True)
class Joined:
    source: str
    kernel: str
    consumer: str
    dtypes: dict[str, set[str]]  # of the new kernel's pointers


def join(pair: Pair, exports: frozenset[str]) -> Joined | None:
    producer, consumer, edits = pair.producer, pair.consumer, Edits(pair.producer.host.file)
    first = producer.site.kernel
    is_shared = first.name in exports or len(edits.file.reads(first.name)) > 1
    name = _joint_name(edits, first, consumer.site.kernel, is_shared)
    try:
        epilogue = write_epilogue(pair, edits.spell("triton.language"))
        arguments = {new: _argument(pair, old) for old, new in epilogue.parameters.items()}
        _bring_forward(edits, pair, [*arguments.values(), *_redirect(edits, pair)])
        _extend_kernel(edits, pair, epilogue, name, is_shared)
        for old, new in sorted(
            epilogue.parameters.items(), key=lambda entry: entry[0] not in consumer.dtypes
        ):
            _add_parameter(edits, pair, old, new, arguments[new])
    except CannotFuseError:
        return None
    edits.update(producer.site.call.func, lambda launcher: launcher.with_changes(value=cst.Name(name)))
    edits.remove(consumer.site.statement)
    gained = {new: consumer.dtypes[old] for old, new in epilogue.parameters.items() if old in consumer.dtypes}
    output = {pair.store.pointer or "": consumer.dtypes[consumer.flow.writes[0].pointer or ""]}
    return Joined(edits.apply(), name, consumer.site.kernel.name, {**producer.dtypes, **gained, **output})


def _joint_name(edits: Edits, first: Kernel, second: Kernel, is_shared: bool) -> str:
    """`linear_kernel` and `relu_kernel` make `linear_relu_kernel`."""
    words, added = first.name.strip("_").split("_"), second.name.strip("_").split("_")
    ending = words[-1:] if len(words) > 1 and words[-1] in (added[-1], "kernel") else []
    new = [word for word in added if word not in words and word != "kernel"]
    name = "_" * first.name.startswith("_") + "_".join([*words[: len(words) - len(ending)], *new, *ending])
    if name == first.name or len(name) > _LONGEST_NAME:
        return syntax.fresh_name(first.name, edits.file.names) if is_shared else first.name
    return syntax.fresh_name(name, edits.file.names)


def _argument(pair: Pair, parameter: str) -> cst.BaseExpression:
    site = pair.consumer.site
    default = (
        None
        if site.starred or site.kernel.autotune or site.kernel.heuristics
        else site.kernel.defaults.get(parameter)
    )
    given = site.arguments.get(parameter, default)
    value = pair.consumer.host.tensor(pair.consumer.terms[Symbol(parameter)])
    if (
        given is None
        or not is_pure(pair.consumer.host.file, given)
        or value.buffer is pair.intermediate.buffer
    ):
        raise CannotFuseError
    return given


def _redirect(edits: Edits, pair: Pair) -> list[cst.BaseExpression]:
    """Make the producer's store reach the consumer's output. Gives what the launch newly reads."""
    file, host, intermediate, output = edits.file, pair.producer.host, pair.intermediate, pair.output
    if output.buffer is intermediate.buffer or output.buffer is None:
        return []
    allocation, pointer = file.statement_of(output.buffer.call), pair.store.pointer or ""
    held = pair.producer.terms[Symbol(pointer)]
    names = [name for name, value in host.steps[allocation].variables.items() if value == held]
    alike = (output.shape, output.layout) == (intermediate.shape, intermediate.layout)
    if alike and output.dtype == intermediate.dtype and names and syntax.assignment(allocation):
        edits.replace(output.buffer.call, names[-1])
        return []
    old = pair.producer.site.arguments.get(pointer)
    new = pair.consumer.site.arguments.get(pair.consumer.flow.writes[0].pointer or "")
    if not (pair.is_first_use and isinstance(old, cst.Name) and isinstance(new, cst.Name)) or _asks_type(
        pair
    ):
        raise CannotFuseError
    for read in file.reads(old.value, pair.producer.site.call):
        asks_strides = isinstance(above := file.parent(read), cst.Attribute) and above.attr.value == "stride"
        if read is old or (alike and asks_strides):
            edits.replace(read, new.value)
    return [new]


def _asks_type(pair: Pair) -> bool:
    """Whether the producer uses its output's type for more than the cast before its store."""
    file, value = pair.producer.host.file, syntax.argument(pair.store.call, 1, "value")
    last = cast_parts(file, value) if value else None
    harmless = set(syntax.walk(last[1])) if last else set()
    asking = (
        each for each in syntax.find(pair.producer.flow.kernel.node, cst.Attribute) if each not in harmless
    )
    inputs = pair.producer.dtypes.keys() - {pair.store.pointer}
    return any(
        each.attr.value == "element_ty" and syntax.names_read(each).isdisjoint(inputs) for each in asking
    )


def _bring_forward(edits: Edits, pair: Pair, wanted: list[cst.BaseExpression]) -> None:
    """Move above the producer's launch what its new arguments need, and the checks on them."""
    file, first, second = edits.file, pair.producer.site.statement, pair.consumer.site.statement
    block = file.parent(first)
    if not isinstance(block, cst.IndentedBlock) or file.parent(second) is not block:
        raise CannotFuseError
    between = block.body[block.body.index(first) + 1 : block.body.index(second)]
    if not all(only_binds(file, line) or is_check(file, line) for line in between):
        raise CannotFuseError
    needed, moved = syntax.names_read(*wanted), list[cst.BaseStatement]()
    for line in reversed(between):
        if is_check(file, line) or syntax.names_written(line) & needed:
            moved.insert(0, line)
            needed |= syntax.names_read(line)
    grid = pair.producer.host.steps[first].definitions.get(
        syntax.dotted(pair.producer.site.grid) or "", first
    )
    for line in moved:
        passed = [first, grid, *(each for each in between[: between.index(line)] if each not in moved)]
        if syntax.names_written(line) & (syntax.names_read(*passed) | syntax.names_written(*passed)):
            raise CannotFuseError
        edited: Any = line.visit(edits)
        edits.insert_before(
            first, edited.with_changes(leading_lines=[each for each in edited.leading_lines if each.comment])
        )
        edits.remove(line)


def _extend_kernel(edits: Edits, pair: Pair, epilogue: Epilogue, name: str, is_shared: bool) -> None:
    file, kernel = edits.file, pair.producer.site.kernel
    statement = file.statement_of(pair.store.call)
    if not isinstance(syntax.simple(statement), cst.Expr):
        raise CannotFuseError
    if epilogue.statements:
        summary = (pair.consumer.site.kernel.node.get_docstring() or "").partition("\n")[0]
        text = cst.Module(body=epilogue.statements).code.lstrip("\n")
        insert_above(edits, statement, f"# {summary}\n{text}" if summary else text)
    edits.replace(syntax.argument(pair.store.call, 1, "value") or statement, epilogue.value)
    edits.update(kernel.node, lambda node: node.with_changes(name=cst.Name(name)))
    if is_shared:
        blank = cst.EmptyLine(indent=False)
        edits.insert_after(kernel.node, kernel.node.deep_clone().with_changes(leading_lines=[blank, blank]))


def _add_parameter(edits: Edits, pair: Pair, old: str, new: str, value: cst.BaseExpression) -> None:
    """A pointer goes before the output; anything else goes before the constexprs."""
    site, source = pair.producer.site, pair.consumer.site.kernel
    kernel = site.kernel
    later = [each for each in kernel.parameters if each in kernel.constexprs or each in kernel.defaults]
    after_pointers = (
        old in pair.consumer.dtypes and pair.store.pointer in site.bound.keys() - kernel.defaults.keys()
    )
    following = pair.store.pointer if after_pointers else next(iter(later), None)
    if (
        following not in (None, *site.bound, *kernel.defaults)
        and any(each.star == "*" for each in site.call.args)
        and not kernel.autotune
    ):
        raise CannotFuseError  # its place among the starred arguments is unknown
    declared = source.node.params.params[source.parameters.index(old)]
    parameter = cst.Param(cst.Name(new), declared.annotation)

    def declare(node: cst.FunctionDef) -> cst.FunctionDef:
        parameters = list(node.params.params)
        names = [each.name.value for each in parameters]
        parameters.insert(names.index(following) if following else len(names), parameter)
        return syntax.with_parameters(node, parameters)

    edits.update(kernel.node, declare)
    edits.update(site.call, functools.partial(_pass, site=site, following=following, name=new, value=value))


def _pass(
    call: cst.Call, site: Site, following: str | None, name: str, value: cst.BaseExpression
) -> cst.Call:
    parameters, arguments = site.kernel.parameters, list(call.args)
    named = {each.keyword.value for each in site.call.args if each.keyword}
    place = parameters.index(following) if following else len(parameters)
    if named & set(parameters[:place]):
        return syntax.with_arguments(call, [*arguments, syntax.keyword(name, value)])
    # Earlier additions went in further left, or at this very place, so count from the right.
    positional = [each for each in site.call.args if not each.keyword and each.star != "**"]
    given = site.bound.get(following or "")
    behind = len(positional) - positional.index(given) if given in positional else 0
    end = sum(not each.keyword and each.star != "**" for each in arguments)
    arguments.insert(end - behind, cst.Arg(value))
    return syntax.with_arguments(call, arguments)
