import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from xeforge.llm.edits import EditError, apply_change

SOURCE = "import a\n\ndef f(x):\n    if x:\n        y = 640  \n        x = y\n    x = y\n    return x\n"
USAGE = '"""Use it so:\n```python\nfrom k import f\n```\n"""\n'


def block(old, new):
    return "\n".join(
        ["<<<<<<< SEARCH", *old.splitlines(), "=======", *new.splitlines(), ">>>>>>> REPLACE", ""]
    )


@pytest.mark.parametrize(
    ("change", "old", "new"),
    [
        (block("    x = y", "    x = 1"), "y\n    return", "1\n    return"),
        (block("        y = 640", "        y = 1"), "640  ", "1"),
        (
            block("if x:\n    y = 640", "if not x:\n    y = 2"),
            "x:\n        y = 640  ",
            "not x:\n        y = 2",
        ),
        (block("      return x", "      x += 1\n      return x"), "return", "x += 1\n    return"),
        (block("640", r"'\1'"), "640", r"'\1'"),
        (block("    return x", ""), "    return x\n", ""),
        (
            block("import a", "import b") + "and then\n" + block("import b", "import c"),
            "import a",
            "import c",
        ),
        (f"k.py\n```python\n{block('import a', 'import b')}```", "import a", "import b"),
        (block("```python\nimport a\n```", "```python\nimport b\n```"), "import a", "import b"),
        (SOURCE.replace("640", "1"), "640", "1"),
        (f"Before:\n```\ny = 640\n```\nAfter:\n```py\n{SOURCE.replace('640', '1')}```", "640", "1"),
        (f'{SOURCE}"""\n```\nf(1)\n```\n"""', "return x\n", 'return x\n"""\n```\nf(1)\n```\n"""\n'),
        (f"{USAGE}{SOURCE}", "import a", f"{USAGE}import a"),
    ],
)
def test_changes(change, old, new):
    assert apply_change(SOURCE, change, "f") == SOURCE.replace(old, new)


@pytest.mark.parametrize("change", ["NONE", "\n none.\n", "```\nNONE\n```", "No change needed"])
def test_nothing(change):
    assert apply_change(SOURCE, change) is None


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (block("x = y", "x = 1"), r"edit 1 occurs 2 times \(lines 6, 7\)"),
        (
            block("import a", "") + block("y = 64", "y = 1"),
            r"(?s)edit 2 is not in the file.*nearest.*y = 640",
        ),
        (block("", "import b"), "is empty"),
        ("<<<<<<< SEARCH\nimport a\n=======\nimport b\n", "edit 1 is malformed"),
        (block("import a", "import b\n=======\nimport c"), "edit 1 is malformed"),
        ("```python\nimport a\ndef g(x): ...\n```", "whole file with its imports and `f`"),
        (block("640", "1  # \ud83d"), "Line 4 of the change is not valid UTF-8"),
        pytest.param(block("640", "1" + "+1" * 600), "nests too deeply", id="deep"),
        pytest.param(block("640", "1" + "+1" * 9000), "nests too deeply", id="too deep to parse"),
        ("{change}", "neither"),
        ("", "neither"),
    ],
)
def test_failures_tell_the_model_what_to_mend(change, words):
    with pytest.raises(EditError, match=words):
        apply_change(SOURCE, change, "f")


LINES = st.lists(st.text(" ab(=\\", min_size=1, max_size=5), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(LINES, LINES, LINES, LINES)
def test_an_exact_edit_touches_nothing_else(before, old, new, after):
    old, new = ["marker", *old], [line for line in new if line.strip() and "=====" not in line]
    old = [line for line in old if "=====" not in line]
    change = "\n".join(["<<<<<<< SEARCH", *old, "=======", *new, ">>>>>>> REPLACE"])
    assert apply_change("\n".join(before + old + after), change) == "\n".join(before + new + after)
