"""The gated activation of a Llama MLP, over flat tensors."""

import torch
import triton
import triton.language as tl


@triton.jit
def silu(x):
    return x * tl.sigmoid(x)


@triton.jit
def _swiglu_fwd(gate_ptr, up_ptr, out_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    gate = tl.load(gate_ptr + offsets, mask=mask, other=0).to(tl.float32)
    up = tl.load(up_ptr + offsets, mask=mask, other=0)
    tl.store(out_ptr + offsets, silu(gate).to(up.dtype) * up, mask=mask)


@triton.jit
def _swiglu_bwd(dout_ptr, gate_ptr, up_ptr, dgate_ptr, dup_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    dout = tl.load(dout_ptr + offsets, mask=mask, other=0).to(tl.float32)
    gate = tl.load(gate_ptr + offsets, mask=mask, other=0).to(tl.float32)
    up = tl.load(up_ptr + offsets, mask=mask, other=0).to(tl.float32)
    slope = tl.sigmoid(gate) * (1.0 + gate * (1.0 - tl.sigmoid(gate)))
    tl.store(dgate_ptr + offsets, dout * up * slope, mask=mask)
    tl.store(dup_ptr + offsets, dout * silu(gate), mask=mask)


def swiglu_forward(gate, up):
    n_elements = gate.numel()
    out = torch.empty(gate.shape, dtype=gate.dtype, device="cuda:0")
    grid = lambda meta: (triton.cdiv(n_elements, meta["BLOCK_SIZE"]),)  # noqa: E731
    _swiglu_fwd[grid](gate, up, out, n_elements, BLOCK_SIZE=1024)
    return out


def swiglu_backward(dout, gate, up):
    n_elements = gate.numel()
    dgate = torch.zeros_like(gate)
    dup = torch.zeros_like(up)
    _swiglu_bwd[(triton.cdiv(n_elements, 256),)](dout, gate, up, dgate, dup, n_elements, BLOCK_SIZE=256)
    return dgate, dup


class SwiGLU(torch.autograd.Function):
    @staticmethod
    def forward(ctx, gate, up):
        gate, up = gate.contiguous(), up.contiguous()
        ctx.save_for_backward(gate, up)
        return swiglu_forward(gate, up)

    @staticmethod
    def backward(ctx, dout):
        return swiglu_backward(dout.contiguous(), *ctx.saved_tensors)


def test_swiglu():
    results = {}
    for shape in [(3, 5, 37), (1, 1024, 11008)]:
        gate = torch.randn(shape, dtype=torch.float16).cuda().requires_grad_()
        up = torch.randn(shape, dtype=torch.float16).cuda().requires_grad_()
        out = SwiGLU.apply(gate, up)
        out.backward(torch.randn_like(out))
        results[str(shape)] = (out, gate.grad, up.grad)
    return results


results = test_swiglu()
