"""What the probe finds in an input, and which forms of input it can run."""

import pytest

from tests.gate.support import defining, outcome, verdict_on
from xeforge.errors import InputError
from xeforge.gate import TooLargeError, WrongInputError

SMALL_SPEC = """
inputs:
  x: {shape: [ROWS, WIDTH], dtype: float32}
ci:
  - params: [x]
    dims: {ROWS: 3, WIDTH: 40}
"""
CHECKED = "x = x.contiguous()"


def asserting(condition):
    """The softmax original, failing unless its input is as the condition says."""
    return {CHECKED: f"assert x.is_meta or ({condition})\n        {CHECKED}"}


@pytest.mark.parametrize(
    ("original", "edits", "reference", "words"),
    [
        ("linear", {"0.1 * acc": "0.2 * acc"}, None, "differs from its reference"),
        ("linear", {"[(tiles,)]": "[(tiles - 1,)]"}, None, "never written"),
        ("linear", {"[(tiles,)]": "[(tiles - 1,)]"}, False, "never written"),
        ("norm", {"mean_ptr + row,": "mean_ptr + row + 1,"}, None, "writes outside"),
        ("matmul", {"tl.cdiv(K, BLOCK_K)": "tl.cdiv(K, 32)"}, None, "bad autotune config"),
        ("matmul", {"tl.cdiv(K, BLOCK_K)": "tl.cdiv(K, 32)"}, False, "bad autotune config"),
    ],
)
def test_a_wrong_input_is_reported(original, edits, reference, words, variant, gate_at):
    with pytest.raises(WrongInputError, match=words):
        gate_at(variant(original, edits, reference))


def test_an_output_that_ignores_the_input_is_reported(variant, gate_at, gate_for):
    constant = variant("softmax", {"x - tl.max(x)": "x - x"} | {'float("-inf")': "0.0"}, reference=False)
    assert gate_at(constant).probe.ignores_input
    assert not gate_for("softmax").probe.ignores_input


@pytest.mark.parametrize("side", "<>")
def test_weights_that_happen_to_flatten_the_output_are_drawn_again(variant, gate_at, side):
    flat = {"acc > 0, acc, 0.1 * acc": f"tl.load(b_ptr) {side} 0, acc, 1.0"}
    assert not gate_at(variant("linear", flat, reference=False)).probe.ignores_input


@pytest.mark.parametrize(("axis", "fits"), [(-1, True), (0, False)])
def test_a_reference_that_does_not_fit_the_card_runs_in_chunks(variant, gate_at, axis, fits):
    short = "if len(x) > 4:\n            raise torch.OutOfMemoryError\n        "
    path = variant("softmax", reference={"return x.softmax(-1)": f"{short}return x.softmax({axis})"})
    if fits:
        assert all(draw.call_shapes[0][0] > 4 for draw in gate_at(path).probe.screens)
    else:
        with pytest.raises(InputError, match="cannot be split"):
            gate_at(path)


def test_an_input_that_always_raises_is_broken_and_not_too_large(variant, gate_at):
    with pytest.raises(InputError, match="NameError") as raised:
        gate_at(variant("matmul", {"return c": "return d"}))
    assert not isinstance(raised.value, TooLargeError)


def test_an_input_of_one_large_size_is_too_large_to_interpret(variant, gate_at, on_interpreter):
    with pytest.raises(TooLargeError):
        gate_at(variant("matmul", {"    c = ": "    assert M == 1024 and K == 144\n    c = "}))


def test_a_square_transposed_weight_is_paired_by_outputs(variant, gate_at):
    transposed = {"cols[None, :] * K + ks[:, None]": "cols[None, :] + ks[:, None] * N"}
    path = variant("linear", transposed, spec={"- dim: OUTPUTS": "- dim: INPUTS"})
    pairs = gate_at(path).probe.oracle.reference.pairs
    assert [pair.reference for pair in pairs if pair.transposed] == ["linear.weight"]


def test_vectors_of_one_shape_are_paired_by_outputs(variant, gate_at):
    unnamed = {"self.bias =": "self.p =", "self.scale =": "self.q =", "self.bias, self.scale": "{}"}
    for bias, scale in ("pq", "qp"):
        path = variant("linear", unnamed | {"self.bias, self.scale": f"self.{bias}, self.{scale}"})
        pairs = {
            pair.reference: pair.kernel for pair in gate_at.__wrapped__(path).probe.oracle.reference.pairs
        }
        assert (pairs["linear.bias"], pairs["scale"]) == (bias, scale)


def test_example_inputs_take_the_place_of_random_ones(variant, gate_at):
    builder = """def get_example_inputs(self, input_shapes, device):
        return [torch.rand(input_shapes[0], device=device) + 100]

    def forward"""
    gate = gate_at(
        variant("softmax", asserting("x.min() >= 100") | {"def forward": builder}, spec=SMALL_SPEC)
    )
    assert outcome(verdict_on(gate, {"x - tl.max(x)": "x - 100"})) is None
    assert outcome(verdict_on(gate, {"x - tl.max(x)": "x"})) == "numerics/wrong_values"


def test_canonicalize_frees_the_order_of_rows(variant, gate_at):
    ordering = {
        "class Model": "def canonicalize(y):\n    return y[y[:, 0].double().argsort()]\n\n\nclass Model"
    }
    spec = SMALL_SPEC.replace("float32", "float32, range: [0, 1]")
    gate = gate_at(variant("softmax", reference=ordering, spec=spec))
    row = "(tl.num_programs(0) - 1 - tl.program_id(0)) * width + tl.arange(0, BLOCK)"
    assert outcome(verdict_on(gate, {"x_ptr + offsets": f"x_ptr + {row}"})) is None
    assert (
        outcome(verdict_on(gate, {"x_ptr + offsets": "x_ptr + offsets % width"})) == "numerics/wrong_values"
    )


@pytest.mark.parametrize(
    ("transforms", "condition"),
    [
        ("rademacher, triu", "(x.abs() == torch.ones_like(x).triu()).all()"),
        ("uniform, abs, scale", "0 <= x.min() and x.max() < 1"),
        ("softmax", "((x.sum(-1) - 1).abs() < 1e-5).all()"),
        ("normalize, transpose", "x.stride(0) == 1 and ((x.norm(dim=0) - 1).abs() < 1e-5).all()"),
    ],
)
def test_input_transforms_are_applied(transforms, condition, variant, gate_at):
    spec = SMALL_SPEC.replace("float32", f"float32, inits: [{transforms}]")
    assert gate_at(variant("softmax", asserting(condition), spec=spec)).probe.screens


def test_the_memory_format_reaches_the_input(variant, gate_at):
    spec = (
        SMALL_SPEC.replace("[ROWS, WIDTH]", "[ROWS, WIDTH, ROWS, ROWS]")
        + "    memory_format: channels_last\n"
    )
    edits = {CHECKED: "assert x.stride(1) == 1\n        x = x.flatten(1).contiguous()"}
    assert gate_at(variant("softmax", edits, reference=False, spec=spec)).probe.screens


def test_get_inputs_is_given_the_dims(variant, gate_at):
    edits = {"get_inputs():": "get_inputs(WIDTH):", "6, 2048": "2, WIDTH"}
    gate = gate_at(variant("softmax", edits, spec="bench-gpu:\n  - dims: {WIDTH: 24, UNUSED: 5}\n"))
    assert gate.probe.timed[0].call_shapes == [(2, 24)]


def test_model_new_is_an_entry_point(variant, gate_at):
    gate = gate_at(variant("softmax", {"class Model(": "class ModelNew("}, spec=SMALL_SPEC))
    assert gate.probe.timed[0].call.entry == "ModelNew"
    assert outcome(verdict_on(gate, {})) is None


@pytest.mark.parametrize("vendor", ["cuda", "xpu"])
def test_a_hard_coded_device_means_the_local_one(vendor, variant, gate_at):
    edits = defining(f"assert torch.{vendor}.is_available()\nDEVICE = torch.device('{vendor}:0')") | {
        "device=x.device": "device=DEVICE",
        "    return y\n": f"    torch.{vendor}.synchronize()\n    return y.float()\n",
        "        return linear(x,": f"""        assert x.device.type == "{vendor}" and x.is_{vendor}
        assert x.dtype == torch.float16
        self.weight.data = self.weight.data.to("{vendor}")
        return linear(x.{vendor}(),""",
    }
    gate = gate_at(variant("linear", edits))
    assert gate.probe.plain.output_dtypes == ("float32",)
    assert gate.screen(gate.program(gate.probe.problem.kernel, any_vendor=True)).max_error < 1e-3


@pytest.mark.parametrize(
    ("preamble", "device"),
    [
        (
            "DEVICE = triton.runtime.driver.active.get_active_torch_device()\n"
            "assert triton.runtime.driver.active.get_current_target().backend == 'cuda'",
            "device=DEVICE",
        ),
        ("torch.set_default_device('cuda')", "device=None"),
    ],
)
def test_a_device_chosen_at_import_is_the_local_one(preamble, device, variant, gate_at):
    gate = gate_at(variant("linear", defining(preamble) | {"device=x.device": device}))
    assert gate.original_trace.launches
    assert gate.screen(gate.program(gate.probe.problem.kernel, any_vendor=True)).max_error < 1e-3


def test_a_kernel_with_a_launch_that_no_case_runs_is_frozen(variant, gate_at, gate_for):
    branch = "if self.training:\n            softmax_kernel[(1,)](x, x, 1, BLOCK=1)\n        return y"
    halved = gate_at(variant("softmax", {"return y": branch}, reference=False))
    for gate, frozen in ((halved, {"softmax_kernel"}), (gate_for("softmax"), set())):
        assert gate.frozen(gate.screen(gate.program(gate.probe.problem.kernel.source))) == frozen
