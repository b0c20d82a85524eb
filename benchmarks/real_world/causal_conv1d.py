"""The short depthwise convolution of a state-space model: over a prompt, and for one new token."""

import torch
import triton
import triton.language as tl


@triton.jit
def _conv_fwd_kernel(
    x_ptr,
    w_ptr,
    bias_ptr,
    y_ptr,
    seqlen,
    dim,
    WIDTH: tl.constexpr,
    BLOCK_T: tl.constexpr,
    BLOCK_D: tl.constexpr,
):
    times = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)
    channels = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D)
    base = tl.program_id(2) * seqlen * dim
    acc = tl.zeros((BLOCK_T, BLOCK_D), dtype=tl.float32)
    acc += tl.load(bias_ptr + channels, mask=channels < dim, other=0.0)[None, :]
    for tap in tl.static_range(WIDTH):
        source = times + tap - (WIDTH - 1)
        mask = ((source >= 0) & (source < seqlen))[:, None] & (channels < dim)[None, :]
        x = tl.load(x_ptr + base + source[:, None] * dim + channels[None, :], mask=mask, other=0.0)
        w = tl.load(w_ptr + channels * WIDTH + tap, mask=channels < dim, other=0.0)
        acc += x.to(tl.float32) * w[None, :]
    acc = acc / (1 + tl.exp(-acc))
    mask = (times < seqlen)[:, None] & (channels < dim)[None, :]
    tl.store(y_ptr + base + times[:, None] * dim + channels[None, :], acc, mask=mask)


@triton.jit
def _conv_update_kernel(
    x_ptr, state_ptr, slots_ptr, w_ptr, bias_ptr, y_ptr, dim, WIDTH: tl.constexpr, BLOCK_D: tl.constexpr
):
    request = tl.program_id(0)
    channels = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D)
    mask = channels < dim
    state_ptr += tl.load(slots_ptr + request) * (WIDTH - 1) * dim + channels
    acc = tl.load(bias_ptr + channels, mask=mask).to(tl.float32)
    for tap in tl.static_range(WIDTH):
        if tap < WIDTH - 1:
            x = tl.load(state_ptr + tap * dim, mask=mask)
        else:
            x = tl.load(x_ptr + request * dim + channels, mask=mask)
        if tap > 0:
            tl.store(state_ptr + (tap - 1) * dim, x, mask=mask)
        acc += x.to(tl.float32) * tl.load(w_ptr + channels * WIDTH + tap, mask=mask)
    tl.store(y_ptr + request * dim + channels, acc / (1 + tl.exp(-acc)), mask=mask)


def causal_conv1d(x, weight, bias):
    batch, seqlen, dim = x.shape
    y = torch.empty_like(x)

    def grid(META):
        return (triton.cdiv(seqlen, META["BLOCK_T"]), triton.cdiv(dim, META["BLOCK_D"]), batch)

    with torch.cuda.device(x.device.index):
        _conv_fwd_kernel[grid](
            x, weight, bias, y, seqlen, dim, weight.shape[1], BLOCK_T=8, BLOCK_D=256, num_stages=2
        )
    return y


def causal_conv1d_update(x, state, slots, weight, bias):
    """Shifts each request's token into its slot of `state`, which is (slots, width - 1, dim)."""
    batch, dim = x.shape
    y = torch.empty_like(x)
    _conv_update_kernel[(batch, triton.cdiv(dim, 256))](
        x, state, slots, weight, bias, y, dim, WIDTH=weight.shape[1], BLOCK_D=256
    )
    return y


def test_prompt():
    results = {}
    for shape in [(2, 11, 37), (2, 2048, 2048)]:
        x = torch.randn(shape, device="cuda").half()
        weight, bias = torch.randn(shape[2], 4, device="cuda"), torch.randn(shape[2], device="cuda")
        results[shape[1]] = causal_conv1d(x, weight, bias)
    return results


def test_update():
    results = {}
    for batch, dim in [(3, 37), (256, 5120)]:
        x = torch.randn(batch, dim, device="cuda").half()
        state = torch.randn(2 * batch, 3, dim, device="cuda").half()
        slots = torch.randperm(2 * batch, device="cuda")[:batch]
        weight, bias = torch.randn(dim, 4, device="cuda"), torch.randn(dim, device="cuda")
        results[batch] = (causal_conv1d_update(x, state, slots, weight, bias), state)
    return results
