"""The suite is complete and consistent. Nothing here runs a kernel."""

import ast

import pytest
import yaml

from tests.support import SUITE

ENDINGS = (".py", "_pytorch.py", ".yaml")
COLOURS = 3  # input channels, which are few enough at full size
NAMES = sorted({path.stem.removesuffix("_pytorch") for path in SUITE.glob("[0-9]*")})


def parameters(path, method):
    """The names that a method of the file's Model takes after `self`."""
    module = ast.parse(path.read_text(encoding="utf-8"))
    (model,) = (node for node in module.body if getattr(node, "name", None) == "Model")
    (function,) = (node for node in model.body if getattr(node, "name", None) == method)
    return [argument.arg for argument in function.args.args[1:]]


def read_spec(name):
    return yaml.safe_load((SUITE / f"{name}.yaml").read_text(encoding="utf-8"))


def test_every_problem_has_its_three_files():
    assert len(NAMES) == 97
    missing = [
        name + ending for name in NAMES for ending in ENDINGS if not (SUITE / (name + ending)).is_file()
    ]
    assert missing == []


@pytest.mark.parametrize("name", NAMES)
def test_spec_has_a_small_and_a_full_group(name):
    spec = read_spec(name)
    (small,), (full,) = spec["ci"], spec["bench-gpu"]
    sizes = {dim for tensor in spec["inputs"].values() for dim in tensor["shape"]}

    assert spec["version"] == 1
    assert "flop" in full
    assert set(small["dims"]) == set(full["dims"]) == sizes | {init["dim"] for init in spec["inits"]}
    for dim in sizes:
        assert small["dims"][dim] < full["dims"][dim] or small["dims"][dim] == full["dims"][dim] == COLOURS
        assert small["dims"][dim] % 16 != 0


@pytest.mark.parametrize("name", NAMES)
def test_kernel_reference_and_spec_agree_on_arguments(name):
    spec = read_spec(name)
    for path in (SUITE / f"{name}.py", SUITE / f"{name}_pytorch.py"):
        assert parameters(path, "__init__") == [init["dim"].lower() for init in spec["inits"]]
        assert parameters(path, "forward") == spec["ci"][0]["params"] == spec["bench-gpu"][0]["params"]
