import ast

import libcst as cst
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xeforge.source import syntax
from xeforge.source.edits import Edits
from xeforge.source.file import SourceFile
from xeforge.source.snippets import CORE_COUNT, TUNED_FOR
from xeforge.source.tidy import tidied

SOURCE = '''"""A file."""

from triton import jit, language as T
from triton.language import load as fetch

SIZE, SPARE = 4, 5


@jit
def helper(p):
    return fetch(p)


@jit(debug=True)
def kernel(p, s0, s1, n, B: T.constexpr):
    # Copy.
    v = helper(p)  # one value
    T.store(p, v)


def run(x):
    size = 1
    grid = (size,)
    kernel[grid](x, *x.stride(), 3, B=SIZE)
'''


def test_kernels_and_sites():
    file = SourceFile(SOURCE)
    [site] = file.sites
    assert [each.name for each in file.helpers_of(site.kernel)] == ["helper"]
    assert site.kernel.constexprs == {"B"} and site.function.name.value == "run"
    assert {name: syntax.code(file.value_of(node)) for name, node in site.arguments.items()} == {
        "p": "x",
        "n": "3",
        "B": "4",
    }
    assert syntax.code(file.value_of(site.grid)) == "(size,)"
    assert SOURCE.splitlines()[file.line(site.call) - 1].startswith("    kernel[")


def test_names_are_resolved_however_they_were_imported():
    file = SourceFile(SOURCE)
    assert [file.tl(call) for call in file.tl_calls(file.module, "load", "store")] == ["load", "store"]
    assert Edits(file).spell("triton.language.dot") == "T.dot"


def test_a_variable_bound_twice_has_no_definition():
    file = SourceFile("a = 1\ndef f(b):\n    c = a\n    c += b\n    return a, c\n")
    assert syntax.code(file.value_of(file.reads("a")[-1])) == "1"
    assert file.definition(file.reads("c")[-1]) is None


def test_reads_and_writes():
    [line] = syntax.statements("a, (b.c, d[e]) = f(g=h.i)")
    assert (syntax.names_written(line), syntax.names_read(line)) == ({"a"}, {"b", "d", "e", "f", "h"})


def test_a_replacement_keeps_the_comments():
    file = SourceFile(SOURCE)
    edits = Edits(file)
    edits.replace(file.kernels["kernel"].body[0], "q = p + 1\nv = helper(q)")
    assert edits.apply() == SOURCE.replace("v = helper(p)", "q = p + 1\n    v = helper(q)")


def test_snippets_and_imports_are_added_once_and_in_order():
    source = SOURCE
    for snippet in (TUNED_FOR, CORE_COUNT, TUNED_FOR):
        edits = Edits(SourceFile(source))
        edits.need(snippet)
        source = edits.apply()
    assert source.startswith('"""A file."""\n\nimport functools\nimport os\n\nfrom triton')
    assert (source.count("def _tuned_for"), source.count("import torch")) == (1, 1)


def test_tidying_removes_only_what_became_unused():
    result = tidied(
        SourceFile(SOURCE),
        SOURCE.replace("helper(p)  #", "0  #").replace("[grid]", "[1,]").replace("=SIZE", "=8"),
    )
    assert not any(gone in result for gone in ("helper", "fetch", "SIZE", "grid", "size"))
    assert "\nSPARE = 5\n" in result and "def run" in result


@pytest.mark.parametrize(
    "layout", ["f(a, b, c)", "f(\n    a,\n    b,  # kept\n    c,\n)", "f(\n    a, b, c\n)"]
)
def test_dropping_the_last_argument_keeps_the_layout(layout):
    call = syntax.expression(layout)
    expected = layout.replace(", c", "").replace("    c,\n", "")
    assert syntax.code(syntax.with_arguments(call, call.args[:2])) == expected


FORMULAS = st.recursive(
    st.sampled_from(["a", "b", "3"]),
    lambda inner: (
        st.builds("{} {} {}".format, inner, st.sampled_from("+-*"), inner) | inner.map("-({})".format)
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(FORMULAS, FORMULAS)
def test_substitution_keeps_the_value(outer, inner):
    result = syntax.substitute(cst.parse_expression(outer), {"a": inner})
    values = {"a": 5, "b": 7}
    assert eval(syntax.code(result), values) == eval(outer, {**values, "a": eval(inner, values)})


@pytest.mark.parametrize("line", ["x = f({})", "x = f(each for each in ({}))", "x = lambda meta: ({})"])
def test_a_new_long_line_keeps_its_meaning(line):
    source = line.format(", ".join(["some_long_name"] * 9)) + "\n"
    result = tidied(SourceFile("x = 0\n"), source)
    assert ast.dump(ast.parse(result)) == ast.dump(ast.parse(source))
    assert "for" in line or max(map(len, result.splitlines())) <= 110


def test_a_launch_keeps_the_lines_that_still_fit():
    launch = "kernel[grid](\n    a, b,\n    {}\n    c, d)\n"
    names = ["some_long_name,"] * 9
    broken = " ".join(names[:6]) + "\n    " + " ".join(names[6:])
    assert tidied(SourceFile(""), launch.format(" ".join(names))) == launch.format(broken)
