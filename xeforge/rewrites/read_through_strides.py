"""Removes a `.contiguous()` that really copies, where a kernel can read the tensor as it lies."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from xeforge.facts import Launch
from xeforge.proposal import Context, Proposal
from xeforge.rewrites.each_kernel import Study, may_change, study_kernel
from xeforge.source import syntax
from xeforge.source.affine import block_of
from xeforge.source.edits import Edits, until_settled
from xeforge.source.file import Site, SourceFile, parsed
from xeforge.source.host import Host
from xeforge.source.host_values import item
from xeforge.source.launch_edits import add_parameter
from xeforge.source.launch_values import passed_arguments
from xeforge.source.purity import is_check, only_binds
from xeforge.source.snippets import WITHIN_32_BITS
from xeforge.source.strides import follows_strides, restrided
from xeforge.source.symbolic import ONE, Poly
from xeforge.source.tidy import tidied

_TRANSPOSING = ("t", "T", "mT", "transpose", "permute")
_SAME_IN_ANY_LAYOUT = ("shape", "size", "numel", "dim", "ndim", "dtype", "device", "is_cuda")


@dataclass(frozen=True)
class _Copy:
    """`name = original.contiguous()`, whose elements only one launch uses, as its parameter `pointer`."""

    call: cst.Call
    original: cst.BaseExpression
    name: str
    site: Site
    pointer: str
    host: Host
    study: Study
    launch: Launch

    @property
    def method(self) -> str | None:
        """The one that gave the original, as `t` in `weight.t()`."""
        method = getattr(self.original, "func", self.original)
        return method.attr.value if isinstance(method, cst.Attribute) else None

    @property
    def shape(self) -> Poly:
        return self.host.tensor(self.host.arguments(self.site)[self.pointer]).shape


def read_through_strides(source: str, context: Context) -> Proposal[str] | None:
    if ".contiguous" not in source:
        return None
    result = until_settled(source, lambda file: next(filter(None, map(_drop, _copies(file, context))), None))
    reason = "Read tensors through their strides, instead of making a contiguous copy on every call."
    before = parsed(source)
    return Proposal(tidied(before, result, before.exports), reason) if result != source else None


def _copies(file: SourceFile, context: Context) -> Iterator[_Copy]:
    for site in (each for each in file.sites if each.function and may_change(each.kernel.name, context)):
        host, study = Host(file, site.function), study_kernel(file, site.kernel, context)
        if not (study.launch and study.flow.complete and (step := host.steps.get(site.statement))):
            continue
        for pointer, given in site.arguments.items():
            match given, step.definitions.get(syntax.dotted(given) or ""):
                case cst.Name(name), cst.Call(cst.Attribute(original, cst.Name("contiguous")), []) as call:
                    copy = _Copy(call, original, name, site, pointer, host, study, study.launch)
                    if _copies_data(copy, context) and _is_private(copy) and _stays_the_same(copy):
                        yield copy


def _copies_data(copy: _Copy, context: Context) -> bool:
    """One that finds its tensor contiguous costs nothing, and spares the kernel layouts that are slow."""
    line = copy.study.file.line(copy.call)
    operators = (each for trace in context.traces for each in trace.operators)
    return copy.method in _TRANSPOSING or any((each.name, each.line) == ("clone", line) for each in operators)


def _is_private(copy: _Copy) -> bool:
    """Whether nothing but the launch could notice its layout."""
    file, given = copy.study.file, copy.site.arguments[copy.pointer]
    assert isinstance(given, cst.Name)
    made = file.span(file.statement_of(copy.call)).stop
    for use in (use for use, _ in file.uses_of(given) if use is not given and file.place(use) >= made):
        attribute = getattr(getattr(file.parent(use), "attr", None), "value", None)
        is_passed_stride = attribute == "stride" and copy.site.call in file.ancestors(use)
        if attribute not in _SAME_IN_ANY_LAYOUT and not is_passed_stride:
            return False
    return True


def _stays_the_same(copy: _Copy) -> bool:
    """Whether nothing can change the original from the copy to the end of the launch."""
    host = copy.host
    file, order, arguments = host.file, list(host.steps), host.arguments(copy.site)
    made = file.statement_of(copy.call)
    between = order[order.index(made) : order.index(copy.site.statement)]
    own = host.tensor(host.value(copy.original, made)).buffer
    # The original may be a view of any buffer that was used before, as `out.t()` is.
    viewed = {each for line in order[: order.index(made) + 1] for each in host.steps[line].touched}
    written = {
        each.pointer and host.tensor(arguments[each.pointer]).buffer for each in copy.study.flow.writes
    }
    return (
        host.runs_once(copy.site)
        and all(only_binds(file, line) or is_check(file, line) for line in between)
        and written.isdisjoint({None, own, *viewed})
    )


def _drop(copy: _Copy) -> Edits | None:
    file, facts = copy.study.file, copy.launch.tensors.get(copy.pointer)
    if facts is None or not _has_fixed_rank(copy):
        return None
    rank, passed = len(facts.shape), passed_arguments(file, copy.site, copy.launch)
    texts = {name: syntax.canonical(given) for name, given in passed.items()}
    asking = [name for name, text in texts.items() if f"{copy.name}.stride" in text]
    axes = {f"{copy.name}.stride({axis})": axis % rank for axis in range(-rank, rank)}
    if not any(syntax.dotted(each) == f"{copy.name}.stride" for each in syntax.walk(copy.site.call)):
        edits = _with_new_strides(copy) if rank == 2 else None
    else:
        is_whole = sorted(axes.get(texts[name], -1) for name in asking) == list(range(rank))
        edits = Edits(file) if is_whole and follows_strides(copy.study.flow, copy.pointer, asking) else None
    if edits is not None:
        edits.replace(copy.call, f"{edits.need(WITHIN_32_BITS)}({syntax.code(copy.original)})")
    return edits


def _has_fixed_rank(copy: _Copy) -> bool:
    """A contiguous tensor of more axes can pass for a matrix, and a strided one cannot."""
    starred = (syntax.canonical(each.value) for each in copy.site.call.args if each.star)
    is_unpacked = copy.shape.arguments_of("tuple") is not None or f"{copy.name}.stride()" in starred
    return is_unpacked or copy.method in ("t", "permute")


def _with_new_strides(copy: _Copy) -> Edits | None:
    """For a matrix that the kernel takes to be dense, and reads in blocks that end at its last column."""
    study, site = copy.study, copy.site
    file, flow = study.file, study.flow
    if len(file.reads(study.kernel.name)) > 1:
        return None
    terms, width = copy.host.on_host(site, flow.constants), item(copy.shape, 1)
    pitches = set()
    for block in (block_of(each) for each in flow.accesses if each.pointer == copy.pointer):
        spans = sorted(block.spans if block else (), key=lambda span: span.stride == ONE)
        if len(spans) != 2 or (spans[1].stride, spans[1].extent) != (ONE, spans[0].stride):
            return None
        pitches.add(spans[0].stride)
    if [pitch.substitute(terms) for pitch in pitches] != [width]:
        return None
    stem = copy.pointer.removesuffix("_ptr")
    names = [study.fresh_name(f"{stem}_{axis}_stride") for axis in ("row", "column")]
    if edits := restrided(file, flow, copy.pointer, pitches.pop(), names):
        for axis, name in enumerate(names):
            add_parameter(edits, study.kernel, name, {site: f"{copy.name}.stride({axis})"}, "1")
    return edits
