"""Other people's words stay words, in the CSV and in a result's header."""

import ast
import csv
import io

import pytest

from xeforge.knowledge import load_knowledge
from xeforge.pipeline.describing import with_header
from xeforge.pipeline.results import Change, Row
from xeforge.report.table import csv_text


@pytest.mark.parametrize(
    ("note", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("\t@cmd", "' @cmd"),
        ('a,"b"\nc', 'a,"b" c'),
        ("x\x1b[2J", "x [2J"),
        ("ядро", "ядро"),
    ],
)
def test_a_note_is_one_cell_and_no_formula(note, cell):
    (row,) = csv.DictReader(io.StringIO(csv_text([Row("k", "h100", "failed", note=note)])))
    assert row["note"] == cell


def test_a_reason_cannot_become_code_or_an_encoding():
    change = Change("fusion", "model", "coding: rot13\nimport os\rimport sys\x0c\u2028x = 2")
    source = with_header("#!/usr/bin/env python\nx = 1\n", load_knowledge().device("h100"), "", [change])
    assert source.startswith("#!/usr/bin/env python\n")
    assert ast.unparse(ast.parse(source.encode())) == "x = 1"


def test_a_licence_notice_stays_first():
    notice = "# Copyright Someone\n# SPDX-License-Identifier: MIT\n\n"
    source = with_header(f"{notice}x = 1\n", load_knowledge().device("h100"), "", [])
    assert source.startswith(f"{notice}# Ported by xeforge")
    assert source.endswith("\n\nx = 1\n")
