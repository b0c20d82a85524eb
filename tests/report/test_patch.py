"""Real git takes the patch, and what it writes is the result in the user's own encoding."""

import codecs
import os
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.samples import failure, outcome
from xeforge.pipeline.accounting import text_digest
from xeforge.pipeline.results import Account
from xeforge.pipeline.run_folder import open_folder
from xeforge.problem.text import read_text
from xeforge.report.writing import write_patch

BEFORE = "".join(f"line_{number} = 'é'\n" for number in range(20))
AFTER = "# Ported\n" + BEFORE.replace("line_9 =", "nine =")

SAVINGS = {
    "lf": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "all three": lambda text: codecs.BOM_UTF8 + text.rstrip().replace("\n", "\r\n").encode(),
    "mixed": lambda text: text.replace("3 = 'é'\n", "3 = 'é'\r\n").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True)


def patch_for(out, results):
    with open_folder(out) as folder:
        for number, (path, source) in enumerate(results.items()):
            account = Account(input_sha256=text_digest(read_text(path, 1 << 20)))
            folder.store(replace(outcome(f"k{number}"), source=source, account=account), "key", path)
        folder.store(failure("failed"), "key", path.with_name("failed.py"))
        return write_patch(folder, folder.names())


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=SAVINGS)
def test_a_file_keeps_its_encoding_and_line_ends(tmp_path, saved):
    path = tmp_path / "k.py"
    path.write_bytes(saved(BEFORE))
    patch = patch_for(tmp_path / "out", {path: AFTER})
    git(patch.root, "apply", "--whitespace=nowarn", patch.path)
    assert path.read_bytes() == saved(AFTER)
    assert b"line_15" not in patch.path.read_bytes()
    git(patch.root, "apply", "--whitespace=nowarn", "--reverse", patch.path)
    assert path.read_bytes() == saved(BEFORE)


def test_paths_start_at_the_top_of_the_repository(tmp_path):
    git(tmp_path, "init", "-q")
    names = ["my ops/a b.py", "ядра/核.py", 'say "x"\\\t.py', os.fsdecode(b"\xff.py"), "-p.py"]
    paths = [tmp_path / "src" / name for name in names]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(BEFORE.encode())
        path.chmod(0o755)
    patch = patch_for(tmp_path / "out", dict.fromkeys(paths, AFTER))
    git(tmp_path, "apply", patch.path)
    assert (patch.root, patch.files) == (tmp_path, len(names))
    assert {(path.read_bytes(), os.access(path, os.X_OK)) for path in paths} == {(AFTER.encode(), True)}


def test_an_input_that_was_edited_since_is_left_out(tmp_path):
    path = tmp_path / "k.py"
    path.write_bytes(BEFORE.encode())
    patch_for(tmp_path / "out", {path: AFTER})
    path.write_bytes(f"{BEFORE}mine = 1\n".encode())
    with open_folder(tmp_path / "out") as folder:
        patch = write_patch(folder, ["k0"])
    assert (patch.left_out, patch.path.read_bytes()) == (("k0",), b"")


LINES = st.lists(st.sampled_from(["a", "b", "", "-- c", "++ d", "\\ e", "f\x0cg", "h\u2028i"]), min_size=1)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(LINES, LINES, st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_any_edit_applies(tmp_path_factory, before, after, line_end, is_ended):
    path = tmp_path_factory.mktemp("patch") / "k.py"
    path.write_bytes((line_end.join(before) + line_end * is_ended).encode())
    result = "\n".join(["# Ported", *after]) + "\n"
    patch = patch_for(path.parent / "out", {path: result})
    git(patch.root, "apply", "--whitespace=nowarn", patch.path)
    assert read_text(path, 1 << 20).removesuffix("\n") == result.removesuffix("\n")
