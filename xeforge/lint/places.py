"""Where a node starts. Positions are slow to work out, so only statements with a finding get them."""

import functools
import itertools
import re
from collections.abc import Mapping

import libcst as cst
from libcst.metadata import CodeRange, MetadataWrapper, PositionProvider

from xeforge.source.file import SourceFile

LINE_END = re.compile(r"\r\n|\r|\n")


def start_of(file: SourceFile, node: cst.CSTNode) -> tuple[int, int]:
    """Its line and column, both from 1."""
    *_, statement, _ = node, *file.ancestors(node)
    start = _ranges(file, statement)[node].start
    return _lines_above(file)[statement] + start.line, start.column + 1


@functools.lru_cache(maxsize=16)
def _ranges(file: SourceFile, statement: cst.CSTNode) -> Mapping[cst.CSTNode, CodeRange]:
    alone = file.module.with_changes(header=(), body=[statement], footer=())
    return MetadataWrapper(alone, unsafe_skip_copy=True).resolve(PositionProvider)


@functools.lru_cache(maxsize=2)
def _lines_above(file: SourceFile) -> dict[cst.CSTNode, int]:
    parts = [*file.module.header, *file.module.body]
    heights = (len(LINE_END.findall(file.module.code_for_node(part))) for part in parts)
    return dict(zip(parts, itertools.accumulate(heights, initial=0), strict=False))
