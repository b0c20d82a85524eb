import pickle
import subprocess
import sys

import pytest

from tests.support import ROOT
from xeforge.errors import UsageError
from xeforge.knowledge import Constraint, Pattern

STAGES = [
    "algorithmic",
    "discovery",
    "dtype",
    "fusion",
    "memory_access",
    "block_pointers",
    "persistent_kernel",
    "xpu_tuning",
    "autotune",
]


def names(records):
    return [record.name for record in records]


def test_the_nine_stages_are_in_order(knowledge):
    assert [(stage.number, stage.name) for stage in knowledge.stages] == list(enumerate(STAGES, 1))
    assert knowledge.select_stages(None) == knowledge.stages


def test_stages_are_selected_in_pipeline_order_by_any_spelling(knowledge):
    asked = ["Autotuning", "analysis", " MEMORY-ACCESS", "dtype_fix", "device_specific", "xpu_specific"]
    assert names(knowledge.select_stages(asked)) == ["dtype", "memory_access", "xpu_tuning", "autotune"]
    assert knowledge.select_stages(["analysis"]) == ()


def test_misspellings_get_a_suggestion(knowledge):
    with pytest.raises(UsageError, match="Did you mean 'fusion'"):
        knowledge.select_stages(["fuson"])
    with pytest.raises(UsageError, match="Did you mean 'arc-b70'"):
        knowledge.device("arcb70")
    with pytest.raises(UsageError, match="Did you mean 'split-k'"):
        knowledge.favours("splitk", knowledge.device("h100"))


def test_devices_are_found_by_any_spelling(knowledge):
    assert len(knowledge.devices) == 10
    assert knowledge.device("ARC_B70").name == "arc-b70"


@pytest.mark.parametrize(
    ("vendor", "gpu_name", "pci_id", "expected"),
    [
        ("xpu", "Intel(R) Graphics", 0xE223, "arc-b70"),
        ("xpu", "Intel(R) Graphics [0xe223]", None, "arc-b70"),
        ("xpu", "Intel(R) Arc(TM) B580 Graphics", None, "arc-b580"),
        ("xpu", "Intel(R) Arc(TM) B580 Graphics", 0xE211, "arc-b60"),
        ("xpu", "Intel(R) Data Center GPU Max 1550", 0x0BD5, "max-1550"),
        ("xpu", "Intel(R) Arc(TM) B570 Graphics", 0xE20C, None),
        ("cuda", "NVIDIA H100 80GB HBM3", None, "h100"),
        ("cuda", "NVIDIA H200", None, "h200"),
        ("cuda", "NVIDIA A100-SXM4-80GB", 0xE223, None),
    ],
)
def test_a_gpu_is_identified(knowledge, vendor, gpu_name, pci_id, expected):
    assert knowledge.identify(vendor, gpu_name, pci_id) == (expected and knowledge.device(expected))


def test_figures_are_in_plain_units(knowledge):
    h100 = knowledge.device("h100")
    assert (h100.bandwidth, h100.shared_bytes, h100.l2_bytes) == (3.35e12, 227 * 1024, 50 * 2**20)
    peaks = [h100.peak_flops(dtype) for dtype in ("bfloat16", "float8_e5m2", "uint8", "float32", "int64")]
    assert peaks == [989e12, 1979e12, 1979e12, 495e12, 67e12]


def test_what_is_favoured_follows_the_evidence(knowledge):
    def favouring(pattern):
        return {device.name for device in knowledge.devices if knowledge.favours(pattern, device)}

    everywhere = set(names(knowledge.devices))
    assert favouring("grouped-tile-order") == everywhere
    assert favouring("tensor-descriptors") == everywhere - {"arc-a770"}
    assert favouring("persistent-tile-loop") == {"h100", "h200"}
    assert favouring("split-k") == set()


@pytest.mark.parametrize("device", ["arc-b70", "max-1550", "h100"])
@pytest.mark.parametrize("stage", STAGES)
def test_every_stage_has_its_own_constraints_and_patterns_in_a_short_prompt(knowledge, stage, device):
    entries = knowledge.entries_for(*knowledge.select_stages([stage]), knowledge.device(device), "3.6.0")
    assert {type(entry) for entry in entries if "portability" not in entry.topics} == {Constraint, Pattern}
    assert sum(len(entry.as_prompt()) for entry in entries) < 7000


def test_entries_keep_to_their_stage_device_and_release(knowledge):
    def ids(stage, device, version):
        entries = knowledge.entries_for(*knowledge.select_stages([stage]), knowledge.device(device), version)
        return {entry.id for entry in entries}

    assert "grf-mode-values" in ids("xpu_tuning", "arc-b70", "3.6.0")
    assert "grf-mode-values" not in ids("xpu_tuning", "h100", "3.6.0") | ids("fusion", "arc-b70", "3.6.0")
    assert "block-pointers-removed" in ids("dtype", "h100", "3.9.0") - ids("dtype", "h100", "3.8.0")


def test_knowledge_crosses_process_boundaries(knowledge):
    copy = pickle.loads(pickle.dumps(knowledge))
    assert (copy, copy.constraints, copy.prior_sets) == (
        knowledge,
        knowledge.constraints,
        knowledge.prior_sets,
    )
    assert {copy.device("h100")} == {knowledge.device("h100")}


def test_loading_needs_neither_torch_nor_triton_and_is_repeatable(knowledge):
    script = (
        "import sys; sys.modules.update(torch=None, triton=None)\n"
        "from xeforge.knowledge import load_knowledge; print(load_knowledge().digest)"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True)
    assert run.stdout.strip() == knowledge.digest
