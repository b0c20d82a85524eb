"""Caps logits with a tanh and turns them into probabilities, on the special function unit's instructions."""

import torch
import triton
import triton.language as tl


@triton.jit
def fast_tanh(x):
    return tl.inline_asm_elementwise(
        "tanh.approx.f32 $0, $1;", "=f,f", [x], dtype=tl.float32, is_pure=True, pack=1
    )


@triton.jit
def fast_sigmoid(x):
    power = tl.inline_asm_elementwise(
        asm="ex2.approx.ftz.f32 $0, $1;",
        constraints="=r,r",
        args=[-1.4426950408889634 * x],
        dtype=tl.float32,
        is_pure=True,
        pack=1,
    )
    return tl.inline_asm_elementwise(
        "rcp.approx.ftz.f32 $0, $1;", "=r,r", [1.0 + power], dtype=tl.float32, is_pure=True, pack=1
    )


@triton.jit
def softcap_kernel(x_ptr, out_ptr, cap, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n).to(tl.float32)
    tl.store(out_ptr + offsets, cap * fast_tanh(x / cap), mask=offsets < n)


@triton.jit
def sigmoid_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n).to(tl.float32)
    tl.store(out_ptr + offsets, fast_sigmoid(x), mask=offsets < n)


def softcap(x, cap=30.0):
    major, minor = torch.cuda.get_device_capability(x.device)
    assert (major, minor) >= (7, 5), "tanh.approx needs Turing or newer"
    x = x.contiguous()
    out = torch.empty_like(x)
    softcap_kernel[(triton.cdiv(x.numel(), 512),)](x, out, cap, x.numel(), BLOCK=512)
    return out


def capped_probabilities(x, cap=30.0):
    capped = softcap(x, cap)
    out = torch.empty_like(capped)
    sigmoid_kernel[(triton.cdiv(capped.numel(), 512),)](capped, out, capped.numel(), BLOCK=512)
    return out


def test_softcap():
    small = 20 * torch.randn(3, 211, device="cuda")
    large = 5 * torch.randn(256, 32000, device="cuda", dtype=torch.float16)
    return {
        "small": softcap(small),
        "large": softcap(large, 50.0),
        "small_probabilities": capped_probabilities(small, 4.0),
        "large_probabilities": capped_probabilities(large),
    }


results = test_softcap()
