"""What a call may pass beside its tensors, and functions in the place of modules."""

import math

import pytest
import torch

from tests.graph.attention_support import Attending, qkv, tensors, written_out
from tests.graph.support import ALGEBRA, FellBackError, after, context, fused, module_source, plain_subject
from tests.support import load_source
from xeforge.codegen import cached_kernels, render
from xeforge.graph import CaptureError, start_plan
from xeforge.graph.capture import capture
from xeforge.pipeline.capturing import as_module

FUNCTION = '''\
import torch


# It stays above the function.
def scaled(x, y, eps=1e-6, *, shift=None):
    """Its docstring."""
    z = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * y
    return z if shift is None else z + shift
'''


def ported(source, *args):
    graph = capture(lambda _: as_module(load_source(source).scaled), (), args)
    return render(fused(start_plan(graph, source, "scaled", (), ["float32"], context())), context())


def test_a_function_gets_a_fast_path_and_keeps_its_other_uses():
    large = torch.empty(512, 4096, device="meta")
    text = ported(FUNCTION, large, large, 1e-5)
    assert set(FUNCTION.splitlines()) <= set(text.splitlines())
    module, original = load_source(text), load_source(FUNCTION).scaled
    assert module.scaled.__doc__ == "Its docstring."
    x, y = torch.randn(2, 5, 37)
    for args, keywords in [((x, 2.0), {}), ((x, y, y.abs()), {}), ((x, y), {"shift": y})]:
        assert torch.equal(module.scaled(*args, **keywords), original(*args, **keywords))
    assert module.scaled(x.clone().requires_grad_(), y).requires_grad
    module._original_scaled = None
    for args in [(x, y), (x, y, 0.5)]:
        torch.testing.assert_close(module.scaled(*args), original(*args))


def test_a_decorated_function_is_left_alone():
    large = torch.empty(512, 4096, device="meta")
    with pytest.raises(CaptureError, match="has a decorator"):
        ported(FUNCTION.replace("def ", "@torch.no_grad()\ndef "), large, large)


def test_a_passed_number_is_a_variable_unless_it_decides_the_steps():
    source = module_source(
        "(x[:, n:] * scale).softmax(dim) / math.log(base)", inputs="x, n, scale, dim, base"
    )
    subject = plain_subject(source, (), [(512, 4096), 7, 0.5, 1, 3.0])
    reference, result = subject.models(fused(subject.plan), ())
    x = torch.randn(5, 37)
    torch.testing.assert_close(result(x, 2, -1.5, 1, 3.0), reference(x, 2, -1.5, 1, 3.0))
    for args in [(-2, 0.5, 1, 3.0), (2, x[:, 2:], 1, 3.0), (2, 0.5, 0, 3.0), (2, 0.5, 1, 4.0)]:
        with pytest.raises(FellBackError):
            result(x, *args)


def test_a_kept_term_follows_a_passed_number():
    source = module_source(
        "x * (self.w * scale).tanh().sum(0)", "self.w = nn.Parameter(torch.empty(a, a))", "a", "x, scale"
    )
    subject = plain_subject(source, (4096,), [(512, 4096), 0.5])
    plan = after(fused(subject.plan), *ALGEBRA)
    assert cached_kernels(plan)
    (reference, result), x = subject.models(plan, (9,)), torch.randn(5, 9)
    with torch.no_grad():
        for scale in (0.5, 2.0):
            torch.testing.assert_close(result(x, scale), reference(x.double(), scale).float())


def test_kept_lists_of_tiles_follow_a_passed_number():
    forward = written_out("((i - j).abs() <= width) | (j < width)")
    attending = Attending.of(forward, [*qkv(8, 12, 4096, 4096, 64), 64], inputs="q, k, v, width")
    text = render(attending.plans[0], context())
    assert "_weight_terms" in text
    reference, result = (load_source(each).Model() for each in (attending.source, text))
    result._original_forward = None
    args = tensors(qkv(1, 1, 70, 70, 16), torch.half)
    for width in (3, 40):
        torch.testing.assert_close(result(*args, width), reference(*args, width), rtol=0, atol=1e-2)


@pytest.mark.parametrize(
    ("factor", "captured", "other"),
    [
        ("float(p)", 0.125, 0.5),
        ("math.tanh(p)", 0.125, 0.5),
        ("math.tanh(p)", math.inf, 0.5),
        ("p * round(p)", 1.2, 1.7),
        ("p * math.ceil(p / 4096)", 10, 5000),
        ("p * (2 if p & 15 else 3)", 9, 16),
        ("p * {77: 2}.get(p, 3)", 9, 77),
        ("p * (2 if math.log(p) < 5 else 3)", 2.0, 200.0),
        ("(2 if math.log(p) < 50 else 3)", 2.0, 1e30),
        ("1.0 if math.isinf(p) else p", 30.0, math.inf),
        ("1.0 if math.isclose(p, 1) else p + 1", 30.0, 1.0),
        ("len(range(0, p, 4096))", 30, 5000),
    ],
)
def test_a_passed_number_whose_formula_is_lost_is_guarded(factor, captured, other):
    subject = plain_subject(
        module_source(f"x.sin() * ({factor})", inputs="x, p"), (), [(512, 4096), captured]
    )
    (reference, result), x = subject.models(fused(subject.plan), ()), torch.randn(5, 37)
    torch.testing.assert_close(result(x, captured), reference(x, captured))
    with pytest.raises(FellBackError):
        result(x, other)


def test_parameters_may_hide_builtins():
    source = module_source(
        "x.clamp(min, max).softmax(self.dim[0]) * type", "self.dim = len", "len", "x, min, max, type"
    )
    subject = plain_subject(source, ((1,),), [(512, 4096), -0.5, 0.5, 2.0])
    (reference, result), x = subject.models(fused(subject.plan), ((1,),)), torch.randn(5, 37)
    torch.testing.assert_close(result(x, -1.0, 0.2, 3.0), reference(x, -1.0, 0.2, 3.0))


@pytest.mark.parametrize(
    ("forward", "inputs", "number", "other"),
    [
        ("x.sin() * k", "x, k=2", (), lambda x: (x, 2.0)),
        ("x * k.sin()", "x, k", ((512, 4096),), lambda x: (2.0, x)),
        ("x[:, :1].expand(-1, k).sin()", "x, k", (8,), lambda x: (x, -1)),
        ("a, b = x.split([k, x.shape[1] - k], 1); a.sin(), b.cos()", "x, k", (8,), lambda x: (x, 0)),
        ("x.repeat_interleave(k, 1).sin()", "x, k", (2,), lambda x: (x, 0)),
    ],
)
def test_a_call_of_another_kind_goes_to_the_original(forward, inputs, number, other):
    subject = plain_subject(module_source(forward, inputs=inputs), (), [(512, 4096), *number])
    with pytest.raises(FellBackError):
        subject.models(fused(subject.plan), ())[1](*other(torch.randn(5, 37)))


@pytest.mark.parametrize("factor", ["0.5 if len(x) > 2048 else 1.0", "max(1.0, math.log(x.shape[0], 2048))"])
def test_a_far_threshold_on_a_size_is_guarded(factor):
    subject = plain_subject(module_source(f"x.sin() * ({factor})"), (), [(64, 8)])
    with pytest.raises(FellBackError):
        subject.models(fused(subject.plan), ())[1](torch.randn(5000, 8))


@pytest.mark.parametrize("test", ["a in {1, 2}", "int(a) < 3", "not a & 4"])
def test_a_choice_in_the_constructor_is_guarded(test):
    source = module_source("x.sin() * self.s", f"self.s = 0.5 if {test} else 1.0", "a")
    subject = plain_subject(source, (4,), [(64, 8)])
    with pytest.raises(FellBackError):
        subject.models(fused(subject.plan), (2,))[1](torch.randn(64, 8))


def test_checks_lengths_and_unused_numbers_leave_a_call_free():
    forward = "assert x.shape[1] & 1 == 0 == divmod(x.shape[1], 2)[1]; x.view(len(x), -1, 2).sum(2)"
    subject = plain_subject(module_source(forward, inputs="x, step"), (), [(64, 8), 3])
    (reference, result), x = subject.models(fused(subject.plan), ()), torch.randn(5, 6)
    torch.testing.assert_close(result(x, 9), reference(x, 9))


def test_a_parameter_that_hides_a_module_is_refused():
    with pytest.raises(CaptureError, match="parameter named os"):
        plain_subject(module_source("x * os", inputs="x, os"), (), [(64, 8), 3])
