"""Users' folders, and what the loader says about bad files."""

import re
import shutil

import pytest
import yaml

from tests.support import ROOT
from xeforge.errors import UsageError
from xeforge.facts import Build, Config
from xeforge.knowledge import load_knowledge, loader

GEMM = {"m": 4096, "n": 4096, "k": 4096}
CHECK = {"severity": "error", "when": {"num_warps": {"above": 16}}, "cause": "it has $num_warps warps."}
ENTRY = {"id": "mine", "topics": ["launch"], "text": "Few warps.", "source": "our own runs"}
STAGE = {"version": 1, "number": 10, "name": "polish", "purpose": "Polish.", "instruction": "Polish it."}


def constraints(**changes):
    return {"version": 1, "constraints": [ENTRY | {"mend": "Use 16.", "check": CHECK} | changes]}


def checks(**changes):
    return constraints(check=CHECK | changes)


def patterns(**changes):
    return {"version": 1, "patterns": [ENTRY | {"inputs": [], "example": "+ pass"} | changes]}


def priors(**tiles):
    prior = {"id": "mine", "kind": "gemm", "seeds": [{"tiles": tiles, "warps": 8}], "source": "our own runs"}
    return {"version": 1, "priors": [prior]}


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    text = yaml.safe_dump(content) if isinstance(content, dict) else content
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


BAD_FILES = [
    ("constraints", constraints() | {"version": 2}, "format version 2.*Upgrade xeforge"),
    ("constraints", constraints() | {"version": "one"}, "Write 'version: 1'"),
    ("constraints", "", "Start it with 'version: 1'"),
    ("constraints", "version: 1\nconstraints: [", "not valid YAML.*line"),
    ("constraints", b"version: 1\n\xff\xfe\x00", "not valid YAML"),
    ("constraints", "version: 1\nconstraint: []", "Did you mean 'constraints'"),
    ("constraints", "version: 1\nconstraints: 3", "no list of constraints"),
    ("constraints", "version: 1\nconstraints: [3]", "entry 1: .*dictionary"),
    ("constraints", "version: 1\nconstraints: []\nconstraints: []", "line 3 repeats the key"),
    ("constraints", "version: &v 1\nconstraints: [*v]", "line 2 has a YAML alias"),
    ("constraints", "version: 1\nconstraints: " + "[" * 50 + "]" * 50, "nested more than"),
    ("constraints", "#" * (2**20 + 1), "larger than"),
    ("constraints", constraints(topic=[]), "entry 'mine': unknown key 'topic'. Did you mean 'topics'"),
    ("constraints", {"version": 1, "constraints": [ENTRY]}, "mend: this key is missing"),
    ("constraints", constraints(topics=["lanch"]), "no stage has the topic 'lanch'. Did you mean 'launch'"),
    ("constraints", constraints(devices={"families": ["hoper"]}), "Did you mean 'hopper'"),
    ("constraints", constraints(devices={"vendor": "amd"}), "devices.vendor: .*'xpu' or 'cuda'"),
    ("constraints", constraints(triton="3.6 and up"), "no range of releases"),
    ("constraints", constraints(triton=">=3.9,<3.6"), "no range of releases"),
    ("constraints", constraints(id="split-k"), "the id .split-k. is also used"),
    ("constraints", checks(when={"num_warp": {"above": 1}}), "Did you mean 'num_warps'"),
    ("constraints", checks(when={"num_warps": {"above": "max_warp"}}), "Did you mean 'max_warps'"),
    ("constraints", checks(when={"num_warps": {}}), "no comparison"),
    ("constraints", checks(cause="$warps"), "unknown placeholder 'warps'"),
    ("patterns", patterns(example="x = 1"), "has no mark"),
    ("patterns", patterns(example="| x = 1"), "changes nothing"),
    ("priors", priors(block=64), "Give exactly: m, n, k, group"),
    ("priors", priors(m=96, n=64, k=32, group=1), "96 is no power of two"),
    ("stages", STAGE | {"topics": ["fuson"]}, "no entry has the topic 'fuson'. Did you mean 'fusion'"),
    ("stages", STAGE | {"number": 4}, "stage number '4' is also used in .*4_fusion.yaml"),
    ("stages", STAGE | {"aliases": ["dtype-fix"]}, "stage name 'dtype-fix' is also used"),
]


@pytest.mark.parametrize(("section", "content", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_a_bad_file_is_named_with_its_cause(tmp_path, section, content, message):
    path = write(tmp_path, f"{section}/mine.yaml", content)
    with pytest.raises(UsageError, match=message) as refusal:
        load_knowledge([tmp_path])
    assert str(path) in str(refusal.value)


def test_one_folder_cannot_use_an_id_twice(tmp_path):
    write(tmp_path, "constraints/a.yaml", constraints())
    write(tmp_path, "constraints/b.yaml", constraints())
    with pytest.raises(UsageError, match=r"b\.yaml: the id 'mine' is also used in .*a\.yaml"):
        load_knowledge([tmp_path])


def test_a_folder_without_knowledge_is_refused(tmp_path):
    write(tmp_path, "loose.yaml", constraints())
    for folder in (tmp_path, tmp_path / "missing"):
        with pytest.raises(UsageError, match="holds no knowledge files"):
            load_knowledge([folder])


@pytest.mark.parametrize("versions", ["", "<3.6", ">3.6,<3.7", "==3.7.*", "~=3.7.1", ">=3.6,!=3.7.0"])
def test_version_ranges_are_accepted(tmp_path, versions):
    write(tmp_path, "constraints/mine.yaml", constraints(triton=versions))
    assert load_knowledge([tmp_path]).constraints[-1].triton == versions


def test_one_added_constraint_reaches_the_prompt_the_check_and_the_priors(tmp_path, knowledge):
    write(tmp_path, "constraints/mine.yaml", constraints())
    mine = load_knowledge([tmp_path])
    device, [stage] = mine.device("arc-b70"), mine.select_stages(["xpu_tuning"])

    assert "[mine] Few warps. Use 16." in [e.as_prompt() for e in mine.entries_for(stage, device, "3.6.0")]
    [found] = mine.violations(Build("k", Config(num_warps=32)), device, "3.6.0")
    assert found.message == "k: it has 32 warps. Use 16."
    assert max(config.num_warps for config in mine.priors(device, "3.6.0", "gemm", GEMM, "float16")) == 16
    assert mine.digest != knowledge.digest


def test_constraints_that_leave_no_prior_are_reported(tmp_path):
    write(tmp_path, "constraints/mine.yaml", checks(when={"num_warps": {"above": 0}}))
    mine = load_knowledge([tmp_path])
    with pytest.raises(UsageError, match="No gemm prior meets the constraints of h100"):
        mine.priors(mine.device("h100"), "3.6.0", "gemm", GEMM, "float16")


def test_a_users_records_replace_shipped_ones(tmp_path):
    write(tmp_path, "patterns/mine.yaml", patterns(id="split-k", favoured_on={"vendor": "xpu"}))
    write(tmp_path, "priors/mine.yaml", priors(m=32, n=64, k=32, group=2))
    write(tmp_path, "stages/mine.yaml", STAGE | {"number": 4, "name": "fusion", "topics": ["fusion"]})
    mine = load_knowledge([tmp_path])
    device = mine.device("arc-b70")

    assert mine.favours("split-k", device)
    assert mine.priors(device, "3.6.0", "gemm", GEMM, "float16") == (
        Config({"m": 32, "n": 64, "k": 32, "group": 2}, 8),
    )
    assert mine.stages[3].instruction == "Polish it."


def test_a_new_device_inherits_its_familys_knowledge(tmp_path):
    profile = (ROOT / "knowledge_base/devices/arc-b580.yaml").read_text()
    write(tmp_path, "devices/mine.yaml", profile.replace("arc-b580", "my-card"))
    mine = load_knowledge([tmp_path])
    device = mine.identify("xpu", "", 0xE20B)

    assert device.name == "my-card"
    assert mine.priors(device, "3.6.0", "gemm", GEMM, "float16")[0].options == {"grf_mode": "256"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them_load_alike(tmp_path, encoding):
    text = yaml.safe_dump(constraints(text="Größe ≤ 16"), allow_unicode=True)
    write(tmp_path / "clean", "constraints/mine.yaml", text)
    write(tmp_path / "моя папка", "constraints/Mine.YML", text.replace("\n", "\r\n").encode(encoding))
    assert load_knowledge([tmp_path / "моя папка"]).digest == load_knowledge([tmp_path / "clean"]).digest


def test_the_folders_are_found_inside_an_installed_package(tmp_path, monkeypatch, knowledge):
    for folder in ("stages", "knowledge_base"):
        shutil.copytree(ROOT / folder, tmp_path / "xeforge/data" / folder)
    monkeypatch.setattr(loader, "__file__", str(tmp_path / "xeforge/knowledge/loader.py"))
    assert load_knowledge().digest == knowledge.digest


def test_the_manuals_example_loads(tmp_path):
    manual = (ROOT / "docs/knowledge-base.md").read_text()
    for name, text in re.findall(r"```yaml\n# (\S+)\n(.*?)```", manual, re.DOTALL):
        write(tmp_path, name, text)
    mine = load_knowledge([tmp_path / "my-knowledge"])
    found = mine.violations(Build("k", Config(num_stages=5)), mine.device("arc-b580"), "3.6.0")
    assert [violation.id for violation in found] == ["few-stages"]
