import subprocess
import sys

import pytest
import torch
from pydantic import TypeAdapter

from tests.graph.support import captured, context, module_source, plain_subject
from tests.support import ROOT
from xeforge.graph import CaptureError, Graph, start_plan
from xeforge.graph.records import Number

SHAPES = [(64, 512)]


def pinned(graph):
    return {s.name for s in graph.settings if s.pinned and isinstance(s.value, Number)}


def test_a_graph_survives_json_with_its_infinities_and_examples():
    source = module_source(
        "x[..., :2].clamp(-math.inf, self.top).nan_to_num(math.nan).to(torch.half), x.sum([0])",
        "self.top = top[0]",
        "top, mode",
    )
    graph = captured(source, ([2.0, 3], "fast"), SHAPES)
    adapter = TypeAdapter(Graph)
    assert repr(adapter.validate_json(adapter.dump_json(graph))) == repr(graph)


def test_equal_settings_are_told_apart_from_each_other_and_from_literals():
    source = module_source("(x * self.a + 2.0) / self.b", "self.a = a; self.b = 1 / b", "a, b")
    graph = captured(source, (2.0, 2.0), SHAPES)
    assert [step.args[1].formula for step in graph.steps] == ["a0", "2.0", "(1 / a1)"]
    assert not pinned(graph)


@pytest.mark.parametrize(
    ("forward", "members"),
    [
        ("x * self.a * self.b", "self.a = math.log(a); self.b = b"),
        ("sum(x.sin() for _ in range(self.a)) * self.b", "self.a = a; self.b = b"),
    ],
)
def test_a_setting_that_leaves_no_formula_is_pinned_alone(forward, members):
    assert pinned(captured(module_source(forward, members, "a, b"), (3, 3), SHAPES)) == {"a0"}


@pytest.mark.parametrize(
    ("formula", "value"),
    [("float(a)", 0.125), ("math.tanh(a)", 0.125), ("math.ceil(a / 64)", 10), ("a >> 6", 2)],
)
def test_a_setting_is_tried_far_from_its_value(formula, value):
    members = f"self.a = {formula}; self.w = nn.Parameter(torch.empty(int(a * 8)))"  # so no guard holds it
    source = module_source("x * self.a", members, "a")
    assert pinned(captured(source, (value,), SHAPES)) == {"a0"}


def test_rounding_to_size_a_weight_pins_nothing():
    source = module_source("self.f(x).relu()", "self.f = nn.Linear(a, int(a * 2.5))", "a")
    graph = captured(source, (512,), SHAPES)
    assert not pinned(graph) and not graph.conditions


def test_a_size_that_leaves_no_formula_is_pinned_alone():
    graph = captured(module_source("x / math.log(x.size(1))"), (), [(64, 64)])
    assert graph.conditions == ("t0_1 == 64",)


def test_a_branch_becomes_a_condition():
    source = module_source("x.relu() if x.shape[0] > 8 and not self.a < 0 else x", "self.a = a", "a")
    assert captured(source, (0.5,), SHAPES).conditions == ("t0_0 > 8", "not a0 < 0")


@pytest.mark.parametrize(
    ("layer", "matters"), [("Dropout()", True), ("BatchNorm1d(512)", True), ("ELU()", False)]
)
def test_it_knows_whether_training_mode_matters(layer, matters):
    assert captured(module_source("self.f(x)", f"self.f = nn.{layer}"), (), SHAPES).needs_eval == matters


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        ("x * x.sum().item()", "cannot run on shapes alone"),
        ("x.relu_()", "changes an input or a weight in place"),
        ("y = x + 1; y.view(-1).zero_(); y * 2", "zero_|through a view"),
        ("y = x + 1; z = y.t(); y += 1; z * 2", "through a view"),
        ("y = x + 1; torch.exp(x, out=y); y", "assigns into a tensor"),
        ("x + self.loose[0]", "neither an input nor held by its module"),
    ],
)
def test_what_cannot_be_captured_gets_a_reason(forward, reason):
    with pytest.raises(CaptureError, match=reason):
        captured(module_source(forward, "self.loose = [torch.ones(1)]"), (), SHAPES)


def test_what_cannot_be_planned_gets_a_reason():
    with pytest.raises(CaptureError, match="no kernel can be generated for cumsum"):
        plain_subject(module_source("x.cumsum(0)"), (), SHAPES)
    with pytest.raises(CaptureError, match="assigns into a tensor"):
        plain_subject(module_source("y = x + 1; y[0] = x[1]; y"), (), SHAPES)
    source = module_source("self.fc(x)", "self.fc = nn.Linear(512, 8)")
    graph = captured(source, (), SHAPES, torch.half)
    with pytest.raises(CaptureError, match=r"no weight that matches the reference's fc\.weight"):
        start_plan(graph, source, "Model", (), ["float16"], context())
    with pytest.raises(CaptureError, match="Other is no class or function"):
        start_plan(graph, source, "Other", (), ["float16"], context())


def test_planning_and_rendering_need_neither_torch_nor_triton():
    code = (
        "import sys, xeforge.graph, xeforge.codegen; sys.exit(bool({'torch', 'triton'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
