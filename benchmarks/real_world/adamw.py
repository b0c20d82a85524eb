"""An AdamW step with gradient clipping. Parameters and moments are updated in place."""

import torch
import triton
import triton.language as tl


@triton.jit
def squared_norm_kernel(grad_ptr, total_ptr, n_elements, BLOCK_SIZE: tl.constexpr):
    offsets = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    grad = tl.load(grad_ptr + offsets, mask=offsets < n_elements, other=0.0).to(tl.float32)
    tl.atomic_add(total_ptr, tl.sum(grad * grad))


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_SIZE": 128}, num_warps=4),
        triton.Config({"BLOCK_SIZE": 1024}, num_warps=8),
    ],
    key=["n_elements"],
    restore_value=["param_ptr", "m_ptr", "v_ptr"],
)
@triton.jit
def adamw_kernel(
    param_ptr,
    grad_ptr,
    m_ptr,
    v_ptr,
    total_ptr,
    max_norm,
    lr,
    beta1,
    beta2,
    eps,
    decay,
    correction1,
    correction2,
    n_elements,
    BLOCK_SIZE: tl.constexpr,
):
    offsets = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offsets < n_elements
    clip = tl.minimum(max_norm / (tl.sqrt(tl.load(total_ptr)) + 1e-6), 1.0)
    grad = tl.load(grad_ptr + offsets, mask=mask) * clip
    m = beta1 * tl.load(m_ptr + offsets, mask=mask) + (1 - beta1) * grad
    v = beta2 * tl.load(v_ptr + offsets, mask=mask) + (1 - beta2) * grad * grad
    param = tl.load(param_ptr + offsets, mask=mask) * (1 - lr * decay)
    param -= lr * (m / correction1) / (tl.sqrt(v / correction2) + eps)
    tl.store(param_ptr + offsets, param, mask=mask)
    tl.store(m_ptr + offsets, m, mask=mask)
    tl.store(v_ptr + offsets, v, mask=mask)


def adamw_step(params, grads, ms, vs, step, lr=1e-3, betas=(0.9, 0.999), eps=1e-8, decay=0.01, max_norm=1.0):
    assert all(t.is_cuda for t in (*params, *grads))
    total = torch.zeros(1, dtype=torch.float32, device=params[0].device)
    for grad in grads:
        squared_norm_kernel[(triton.cdiv(grad.numel(), 1024),)](grad, total, grad.numel(), BLOCK_SIZE=1024)
    for param, grad, m, v in zip(params, grads, ms, vs, strict=True):
        adamw_kernel[lambda meta: (triton.cdiv(meta["n_elements"], meta["BLOCK_SIZE"]),)](
            param,
            grad,
            m,
            v,
            total,
            max_norm,
            lr,
            betas[0],
            betas[1],
            eps,
            decay,
            1 - betas[0] ** step,
            1 - betas[1] ** step,
            param.numel(),
        )


def test_adamw_step():
    results = {}
    for name, shapes in {"tiny": [(7, 31), (5,)], "layer": [(2048, 2048), (2048,)]}.items():
        params = [torch.randn(shape, device="cuda") for shape in shapes]
        ms = [torch.zeros_like(param) for param in params]
        vs = [torch.zeros_like(param) for param in params]
        for step in (1, 2):
            adamw_step(params, [torch.randn_like(param) for param in params], ms, vs, step, lr=0.1)
        results[name] = params
    return results


results = test_adamw_step()
