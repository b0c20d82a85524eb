import pytest

from xeforge.source.fences import FenceError, is_fenced, within_fences
from xeforge.source.fingerprint import fingerprint

START, END = "# EVOLVE-BLOCK-START\n", "# EVOLVE-BLOCK-END\n"
FILE = f'''\
"""Mine."""
import math


def fixed(x):  # keep this
    return x + 1


{START}def free(x):
    y = x * 2
    return y
{END}

def host(x):
    {START}    z = free(x)
    {END}    return fixed(z)
'''


def test_a_file_without_fences_may_change_anywhere():
    plain = 'text = """\n# EVOLVE-BLOCK-START\n"""\n'
    assert not is_fenced(plain)
    assert within_fences(plain, "x = 1\n") == "x = 1\n"


def test_blocks_change_and_the_rest_comes_back_to_the_letter():
    inside = FILE.replace("x * 2", "x + x").replace("z = free(x)", "z = free(-x)")
    assert within_fences(FILE, inside) == inside
    assert within_fences(FILE, inside.replace("import math\n\n", "").replace('"""\n', '"""\n\n')) == inside


def test_new_imports_and_helpers_move_into_a_block():
    helper = "def _twice(x):\n    return 2 * x\n"
    changed = FILE.replace("import math\n", f"# Note.\nimport math\nimport os\n\n\n{helper}")
    fitted = within_fences(FILE, changed)
    assert fitted == FILE.replace(START, f"{START}# Note.\nimport os\n\n\n{helper}\n\n", 1)
    assert within_fences(FILE, fitted) == fitted


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x + 1", "x + 2", "outside the EVOLVE-BLOCKs: `return x . 1`"),
        ("    return fixed(z)\n", "    return fixed(z)\nhost = free\n", "outside"),
        ("import math\n", "import math\nimport os as math\n", "outside"),
        ("    return y\n", "    return y\nfixed = free\n", "defines `fixed` again"),
        (
            f"    {START}    z = free(x)\n    {END}",
            "    z = 0\n",
            "has 1 EVOLVE-BLOCKs where the input has 2",
        ),
        (f"    {END}    return fixed(z)\n", f"    return z\n    {END}", "outside"),
        ("y = x * 2", "y = (", "not valid Python"),
    ],
)
def test_other_changes_are_refused(old, new, message):
    with pytest.raises(FenceError, match=message):
        within_fences(FILE, FILE.replace(old, new))


def test_a_helper_needs_a_block_at_the_top_level():
    inner = f"def f(x):\n{START}    x += 1\n{END}    return x\n"
    with pytest.raises(FenceError, match="top level"):
        within_fences(inner, f"import os\n{inner}")


@pytest.mark.parametrize(
    ("source", "line"), [(START, 1), (END, 1), (START + START + END, 2), (f"\nx = 1  {START}{END}", 2)]
)
def test_markers_must_pair_up(source, line):
    with pytest.raises(FenceError) as caught:
        is_fenced(source)
    assert caught.value.line == line


def test_a_fingerprint_sees_the_program_and_not_its_spelling():
    respelt = (
        FILE.replace("y", "doubled").replace("x * 2", "(x*2)").replace("Mine", "Yours").replace(END, "\n")
    )
    assert fingerprint(respelt) == fingerprint(FILE)
    others = [
        FILE.replace("* 2", "* 2.0"),
        FILE.replace("return y", "return x"),
        FILE.replace("(x)", "(w)"),
        "(",
    ]
    assert len({fingerprint(each) for each in (FILE, *others)}) == 5
