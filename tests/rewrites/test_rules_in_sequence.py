"""Every source rule in the stages' order, then the tuner, on kernels of the suite."""

import pytest
import torch
import yaml

from tests.rewrites.support import KNOWLEDGE, context, traced
from tests.support import SUITE, load_source
from xeforge.rewrites.rules import SOURCE_RULES, make_portable, tunables, with_configs

ORDER = [name for stage in KNOWLEDGE.stages for name in stage.source_rules]


def test_the_stages_and_the_rules_name_each_other():
    assert sorted(ORDER) == sorted(SOURCE_RULES)


def at_full_size(module):
    with torch.device("meta"), torch.no_grad():
        module.Model(*module.get_init_inputs()).half().eval()(*(each.half() for each in module.get_inputs()))


def small_result(source, spec):
    torch.manual_seed(0)
    sizes = spec["ci"][0]["dims"]
    model = load_source(source).Model(*(sizes[each["dim"]] for each in spec["inits"])).half().eval()
    shapes = ([sizes[name] for name in each["shape"]] for each in spec["inputs"].values())
    with torch.no_grad():
        return model(*(torch.randn(shape).half() for shape in shapes))


@pytest.mark.parametrize("name", ["40_Matmul_Scaling_ResidualAdd", "76_Gemm_Add_ReLU"])
def test_a_chain_ends_as_one_tuned_product(name):
    original = (SUITE / f"{name}.py").read_text()
    source = portable = getattr(make_portable(original, context()), "result", original)
    seen = traced(source, entry=at_full_size)
    for rule in ORDER:
        if proposal := SOURCE_RULES[rule](source, seen):
            source, seen = proposal.result, traced(proposal.result, entry=at_full_size)
    [tunable] = tunables(source, seen)
    assert len(tunable.current.tiles) == 4
    result = with_configs(source, {tunable.kernel: tunable.space[:2]}, seen)
    spec = yaml.safe_load((SUITE / f"{name}.yaml").read_text())
    torch.testing.assert_close(small_result(result, spec), small_result(portable, spec), atol=4e-3, rtol=2e-3)
