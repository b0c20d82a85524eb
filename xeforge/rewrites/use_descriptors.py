"""Loads the operands of dots through tensor descriptors, where the host finds their layout fit."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import libcst as cst

from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Groundwork, Study
from xeforge.rewrites.each_product import rewrite_products
from xeforge.source import syntax
from xeforge.source.counted_loops import count_loop
from xeforge.source.descriptors import BlockLoad, Surface, block_loads
from xeforge.source.edits import Edits
from xeforge.source.file import Site
from xeforge.source.launch_edits import add_constexpr, insert_above
from xeforge.source.launch_values import passed_arguments
from xeforge.source.line_breaks import LINE_LENGTH
from xeforge.source.snippets import FITS_DESCRIPTOR, KEEPS_ALIGNMENT, PROVIDE_SCRATCH, Snippet
from xeforge.source.spelling import Speller
from xeforge.source.symbolic import ONE, Poly, Result, Symbol, of, sources

PATTERN = "tensor-descriptors"


def use_descriptors(source: str, context: Context) -> Proposal[str] | None:
    if not context.device.has_block_io:
        return None
    result, kernels = rewrite_products(source, context, _describe)
    reason = (
        f"Load the dot operands of {kernels} through tensor descriptors, so that whole blocks move at once; "
        "layouts that a descriptor cannot express keep the masked loads."
    )
    certain = context.knowledge.favours(PATTERN, context.device)
    return Proposal(result, reason, (PATTERN,), certain) if kernels else None


def _describe(study: Study) -> Edits | Groundwork | None:
    file, flow, edits = study.file, study.flow, Edits(study.file)
    sites = file.sites_of(study.kernel)
    if not (flow.dots and file.only_launched(study.kernel) and all(each.stands_alone for each in sites)):
        return None
    if any(file.tl_calls(study.kernel.node, "make_tensor_descriptor")):
        return None
    loads = [
        load
        for load in block_loads(file, flow, study.launches)
        if isinstance(file.statement_of(load.access.call), cst.SimpleStatementLine)
        and all(_host_knows(study, site, load) for site in sites)
    ]
    if any(each.loops for each in flow.loads) and not any(load.access.loops for load in loads):
        return None  # the time goes into the loops, such as over gathered pages
    for loop in {loop: None for load in loads for loop in load.access.loops}:
        count_loop(edits, flow, loop)
    if edits:
        return Groundwork(edits)

    switch = study.fresh_name("USE_DESCRIPTORS")
    if not (loads := _rewrite_kernel(edits, study, loads, switch)):
        return None
    add_constexpr(
        edits, study.kernel, switch, {site: _guard(edits, study, site, loads) for site in sites}, "False"
    )
    return edits


def _rewrite_kernel(edits: Edits, study: Study, loads: Sequence[BlockLoad], switch: str) -> list[BlockLoad]:
    """Gives the loads that it could spell."""
    tl, names = edits.spell("triton.language"), dict[tuple[Surface, cst.CSTNode | None], str]()
    makers: dict[cst.BaseStatement, list[str]] = defaultdict(list)
    spelt: dict[cst.CSTNode, cst.BaseExpression] = {}
    for load in loads:
        speller = Speller(study.flow.scopes[study.file.statement_of(load.access.call)], tl)
        starts = [_start(study, speller, load, start) for start in load.starts]
        places = _makers(study, load, tl)
        made = next(places, None) if load.surface.base.uniform else min(places, key=_length, default=None)
        if made is None or None in starts:
            continue
        # A descriptor made in one branch is not there in another.
        visible = ((load.surface, block) for block in study.file.ancestors(load.access.call))
        key = next((each for each in visible if each in names), (load.surface, study.file.parent(made[0])))
        if key not in names:
            stem = load.surface.pointer.removesuffix("_ptr").removesuffix("_pointer")
            names[key] = syntax.fresh_name(study.fresh_name(f"{stem}_desc"), names.values())
            makers[made[0]].append(f"{names[key]} = {made[1]}")
        block = f"{names[key]}.load([{starts[0]}, {starts[1]}])"
        spelt[load.access.call] = syntax.expression(f"{block}.T" if load.transposed else block)
    for statement, lines in makers.items():
        insert_above(edits, statement, "\n    ".join([f"if {switch}:", *lines]))
    _branch(edits, study, spelt, switch)
    return [load for load in loads if load.access.call in spelt]


def _start(study: Study, speller: Speller, load: BlockLoad, start: Poly) -> str | None:
    """Descriptors take 32-bit offsets. A loaded number, or a counter up to one, may have 64."""
    spans = (loop.span for loop in load.access.loops if loop.span and loop.counter.atom in start.all_atoms)
    loaded = {atom.operation.node for atom in sources(start, *spans) if isinstance(atom, Result)}
    tables = {each.pointer or "" for each in study.flow.loads if each.call in loaded}
    dtypes = {
        launch.tensors[name].dtype for launch in study.launches for name in tables & launch.tensors.keys()
    }
    if dtypes <= {"int32"} or not (text := speller.spell(start)):
        return speller.spell_int32(start)
    return f"{speller.tl}.cast({text}, {speller.tl}.int32)"


def _makers(study: Study, load: BlockLoad, tl: str) -> Iterator[tuple[cst.BaseStatement, str]]:
    """The statements before which the descriptor can be made, earliest first, each with the call.

    A later one may have the author's name for a batch's offset, where an earlier must repeat its formula.
    """
    file, surface = study.file, load.surface
    anchor = load.access.loops[-1].node if load.access.loops else file.statement_of(load.access.call)
    path = [each for each in (anchor, *file.ancestors(anchor)) if each in study.flow.scopes]
    for inner in reversed(path):
        siblings = file.siblings(inner)
        for statement in siblings[: siblings.index(inner) + 1] if inner in siblings else ():
            if isinstance(getattr(syntax.simple(statement), "value", None), cst.BaseString):
                continue  # a docstring stays first
            speller = Speller(study.flow.scopes[statement], tl)
            base = speller.spell(surface.base, wide=load.access.address.wide)
            parts = [speller.spell(each) for each in (*surface.extents, surface.pitch, *surface.sizes)]
            if base and all(parts):
                layout = "[{}, {}], [{}, 1], [{}, {}]".format(*parts)
                yield statement, f"{tl}.make_tensor_descriptor({base}, {layout})"


def _length(maker: tuple[cst.BaseStatement, str]) -> int:
    return len(maker[1])


def _branch(edits: Edits, study: Study, spelt: Mapping[cst.CSTNode, cst.BaseExpression], switch: str) -> None:
    """Each run of statements that load becomes `if switch: the same with blocks, else: as it was`."""
    file = study.file
    fast: dict[Any, list[Any]] = {}
    for statement in map(file.statement_of, spelt):
        bare = syntax.replaced(statement, spelt)
        fast[statement] = [bare.with_changes(leading_lines=(), trailing_whitespace=cst.TrailingWhitespace())]
    for choice in syntax.find(study.kernel.node, cst.If):
        arms = [choice.body.body, choice.orelse.body.body if isinstance(choice.orelse, cst.Else) else ()]
        if all(each in fast for arm in arms for each in arm):
            first, second = ([line for each in arm for line in fast[each]] for arm in arms)
            if list(map(syntax.code, first)) == list(map(syntax.code, second)):
                fast = {old: new for old, new in fast.items() if choice not in file.ancestors(old)}
                fast[choice] = first  # the branches differed only in their masks

    for block in {file.parent(statement): None for statement in fast}:
        for loads, group in itertools.groupby(getattr(block, "body", ()), key=fast.__contains__):
            if loads:
                first, *rest = run = list(group)
                slow = [first.with_changes(leading_lines=()), *rest]
                otherwise = (
                    slow[0] if isinstance(first, cst.If) and not rest else cst.Else(cst.IndentedBlock(slow))
                )
                body = cst.IndentedBlock([line for each in run for line in fast[each]])
                edits.replace(first, cst.If(cst.Name(switch), body, otherwise))
                for statement in rest:  # their comments have gone with them into the `else`
                    edits.update(statement, lambda moved: moved.with_changes(leading_lines=()))
                    edits.remove(statement)


def _checks(load: BlockLoad) -> list[tuple[Snippet, tuple[Poly, ...]]]:
    """The host's checks, each with what follows the tensor in its call."""
    surface = load.surface
    layout = (surface.pitch,) if surface.column_stride == ONE else (surface.pitch, surface.column_stride)
    return [(FITS_DESCRIPTOR, layout), *([(KEEPS_ALIGNMENT, load.jumps)] if load.jumps else [])]


def _host_knows(study: Study, site: Site, load: BlockLoad) -> bool:
    passed = passed_arguments(study.file, site, study.launch)
    strides = (stride for _, strides in _checks(load) for stride in strides)
    return _are_passed(passed, of(Symbol(load.surface.pointer)), *strides)


def _are_passed(passed: Mapping[str, object], *values: Poly) -> bool:
    return all(isinstance(atom, Symbol) and atom.name in passed for value in values for atom in value.atoms)


def _may_overlap(surface: Surface, passed: Mapping[str, object]) -> bool:
    """Intel's block loads need rows that lie apart. The host knows no width that tuning may change."""
    width = surface.extents[1]
    return width != surface.pitch and _are_passed(passed, width) and not width.atoms & surface.sizes[1].atoms


def _guard(edits: Edits, study: Study, site: Site, loads: Sequence[BlockLoad]) -> str:
    """Put the host's check before a launch. Gives the variable that holds its answer."""
    passed = passed_arguments(study.file, site, study.launch)
    taken = syntax.names(site.function or study.file.module)
    lines = []
    for pointer in {load.surface.pointer: None for load in loads}:
        if not syntax.dotted(tensor := passed[pointer]):  # such as `x.contiguous()`, which must run once
            taken.add(name := syntax.fresh_name(pointer.removesuffix("_ptr") or pointer, taken))
            lines.append(f"{name} = {syntax.code(tensor)}")
            edits.replace(tensor, name)
            passed[pointer] = cst.Name(name)
    speller = Speller({name: of(Symbol(name)) for name in passed})
    checks: dict[str, None] = {}
    for load in loads:
        for check, strides in _checks(load):
            given = ", ".join([load.surface.pointer, *(speller.spell(each) or "" for each in strides)])
            call = syntax.substitute(syntax.expression(f"_({given})"), passed)
            checks[edits.need(check) + syntax.code(call).removeprefix("_")] = None
        if _may_overlap(load.surface, passed):
            width, pitch = map(speller.spell, (load.surface.extents[1], load.surface.pitch))
            apart = syntax.expression(f"{width} <= {pitch}")
            checks[syntax.code(syntax.substitute(apart, passed))] = None
    answer = syntax.fresh_name("fits", taken)
    line = f"{answer} = {' and '.join(checks)}"
    margin = 4 * sum(isinstance(each, cst.IndentedBlock) for each in study.file.ancestors(site.statement))
    if margin + len(line) > LINE_LENGTH:
        line = f"{answer} = (\n    " + "\n    and ".join(checks) + "\n)"
    scratch = f"{edits.need(PROVIDE_SCRATCH)}({syntax.code(passed[loads[0].surface.pointer])}.device)"
    insert_above(edits, site.statement, "\n".join([*lines, line, scratch]))
    return answer
