"""Ports of files that come with no spec."""

from tests.gate.test_recorded import CALL, GATHER
from xeforge.pipeline.checking import check_candidate
from xeforge.pipeline.opening import load
from xeforge.pipeline.porting import port_problem
from xeforge.problem import Input, discover, load_module, load_problem


def test_every_file_of_a_package_comes_back(tmp_path, run, lab):
    files = {
        "__init__.py": "from .ops import gather\n",
        "util.py": "import torch\n\n\ndef like(x):\n    return torch.empty(x.shape, device='cuda')\n",
        "ops.py": f"from . import util\n{GATHER}{CALL}",
        "broken.py": f"import absent_package\n{GATHER}{CALL}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    outcomes = {item.path.stem: port_problem(load(item, run), run, lab) for item in discover([tmp_path])}
    statuses = {name: each.row.status for name, each in outcomes.items()}
    assert statuses == {
        "__init__": "unchanged",
        "util": "unverified",
        "ops": "ported",
        "broken": "unverified",
    }
    assert outcomes["__init__"].source == files["__init__.py"]
    assert "absent_package" in outcomes["broken"].row.note
    assert "gather(torch.randn(5)" in outcomes["ops"].source
    assert not any(".cuda()" in each.source or "device='cuda'" in each.source for each in outcomes.values())


def test_a_candidate_in_another_folder_finds_the_originals_siblings(tmp_path, run, lab):
    source = "from sizes import BLOCK\n" + GATHER.replace("block=4", "block=BLOCK")
    files = {
        "sizes.py": "BLOCK = 4\n",
        "ops.py": source,
        "drive.py": f"import torch\nfrom ops import gather\n{CALL}",
        "new/right.py": source.replace("=BLOCK", "=2 * BLOCK"),
        "new/wrong.py": source.replace("index * stride", "places * stride"),
    }
    (tmp_path / "new").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    problem = load_problem(Input("ops", tmp_path / "ops.py"), driver=tmp_path / "drive.py")
    candidates = [load_module(tmp_path / name) for name in ("new/right.py", "new/wrong.py")]
    verdicts = [check_candidate(problem, each, run, lab, with_speed=False) for each in candidates]
    assert [each.kind for each in verdicts] == [None, "wrong_values"]
