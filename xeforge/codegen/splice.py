"""Putting generated code into the user's file, which otherwise stays as it was."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import libcst as cst
import libcst.matchers as m

IMPORTS = {name: f"import {name}" for name in ("functools", "os", "torch", "triton")}
IMPORTS["tl"] = "import triton.language as tl"
BLANK = cst.EmptyLine(indent=False)
Statement = cst.SimpleStatementLine | cst.BaseCompoundStatement


@dataclass(frozen=True)
class Additions:
    header: Sequence[str]  # comment lines
    imports: Iterable[str]  # keys of IMPORTS
    definitions: Sequence[str]
    attributes: Mapping[str, str]  # set by the constructor
    forward: Sequence[str]  # the new body's lines
    old_forward: str  # the name that the user's forward goes by
    methods: Sequence[str] = ()


def splice(source: str, entry: str, additions: Additions) -> str:
    module = cst.parse_module(source)
    body = list(module.body)
    named = m.ClassDef(name=m.Name(entry)) | m.FunctionDef(name=m.Name(entry))
    at = max(n for n, statement in enumerate(body) if m.matches(statement, named))
    owner, *others = _in_place_of(body[at], additions)
    comments = [line for line in body[at].leading_lines if line.comment]
    definitions = [_statement(code, [BLANK, BLANK]) for code in additions.definitions]
    body[at : at + 1] = [*definitions, owner.with_changes(leading_lines=[BLANK, BLANK, *comments]), *others]

    importing = m.SimpleStatementLine(body=[m.OneOf(m.Import(), m.ImportFrom()), m.ZeroOrMore()])
    imports = [n for n, statement in enumerate(body[:at]) if m.matches(statement, importing)]
    present = {
        module.code_for_node(cst.ensure_type(body[n], cst.SimpleStatementLine).body[0]) for n in imports
    }
    missing = [line for name, line in IMPORTS.items() if name in additions.imports and line not in present]
    after = imports[-1] + 1 if imports else int(module.get_docstring() is not None)
    body[after:after] = map(_statement, missing)

    notes = [cst.EmptyLine(comment=cst.Comment(f"# {line}".rstrip())) for line in additions.header]
    kept = [*module.header, *[BLANK] * bool(module.header and module.header[-1].comment)]
    return module.with_changes(body=body, header=[*kept, *notes, BLANK]).code


def _statement(code: str, leading: Sequence[cst.EmptyLine] = ()) -> Statement:
    return cst.parse_module(f"{code.rstrip()}\n").body[0].with_changes(leading_lines=leading)


def _in_place_of(entry: cst.BaseStatement, additions: Additions) -> list[Statement]:
    if isinstance(entry, cst.ClassDef):
        return [_with_fast_path(entry, additions)]
    old = cst.ensure_type(entry, cst.FunctionDef)
    renamed = old.with_changes(name=cst.Name(additions.old_forward), leading_lines=[BLANK, BLANK])
    return [_fast_path(old, additions), renamed]


def _fast_path(old: cst.FunctionDef, additions: Additions) -> cst.FunctionDef:
    """With the old one's name, parameters and docstring."""
    lines = "\n".join(f"    {line}".rstrip() for line in additions.forward)
    new = cst.ensure_type(_statement(f"def {old.name.value}():\n{lines}", [BLANK]), cst.FunctionDef)
    has_docstring = isinstance(old.body, cst.IndentedBlock) and old.get_docstring() is not None
    return new.with_changes(
        params=old.params,
        returns=old.returns,
        whitespace_before_params=old.whitespace_before_params,
        body=new.body.with_changes(body=[*old.body.body[:has_docstring], *new.body.body]),
    )


def _with_fast_path(owner: cst.ClassDef, additions: Additions) -> cst.ClassDef:
    members = list(cst.ensure_type(owner.body, cst.IndentedBlock).body)
    places = {member.name.value: n for n, member in enumerate(members) if isinstance(member, cst.FunctionDef)}
    old = cst.ensure_type(members[places["forward"]], cst.FunctionDef)
    new = _fast_path(old, additions)
    renamed = old.with_changes(
        name=cst.Name(additions.old_forward), leading_lines=old.leading_lines or [BLANK]
    )
    settings = [_statement(f"self.{name} = {value}") for name, value in additions.attributes.items()]
    replacement = [new, *(_statement(method, [BLANK]) for method in additions.methods), renamed]
    if settings and "__init__" in places:
        members[places["__init__"]] = _beginning_with(members[places["__init__"]], settings)
    elif settings:
        replacement.insert(
            0, _beginning_with(_statement("def __init__(self):\n    super().__init__()"), settings)
        )
    members[places["forward"] : places["forward"] + 1] = replacement
    return owner.with_changes(body=owner.body.with_changes(body=members))


def _beginning_with(
    constructor: cst.BaseStatement, statements: Sequence[cst.BaseStatement]
) -> cst.FunctionDef:
    """Add statements before the constructor can change its arguments: just after `super().__init__()`."""
    function = cst.ensure_type(constructor, cst.FunctionDef)
    block = function.body
    if isinstance(block, cst.SimpleStatementSuite):
        block = cst.IndentedBlock([cst.SimpleStatementLine(block.body)])
    initialising = m.Call(func=m.Attribute(attr=m.Name("__init__")))
    opening = m.SimpleStatementLine(body=[m.Expr(m.OneOf(m.SimpleString(), initialising))])
    at = next(
        (n for n, statement in enumerate(block.body) if not m.matches(statement, opening)), len(block.body)
    )
    return function.with_changes(
        body=block.with_changes(body=[*block.body[:at], *statements, *block.body[at:]])
    )
