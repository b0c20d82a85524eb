"""Layer normalisation, with separate kernels for the input and weight gradients."""

import torch
import triton
import triton.language as tl


@triton.jit
def layer_norm_fwd_kernel(
    x_ptr, y_ptr, w_ptr, b_ptr, mean_ptr, rstd_ptr, stride, N, eps, BLOCK_N: tl.constexpr
):
    row = tl.program_id(0)
    x_ptr += row * stride
    y_ptr += row * stride

    total = tl.zeros([BLOCK_N], dtype=tl.float32)
    for start in range(0, N, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        total += tl.load(x_ptr + cols, mask=cols < N, other=0.0).to(tl.float32)
    mean = tl.sum(total, axis=0) / N

    squares = tl.zeros([BLOCK_N], dtype=tl.float32)
    for start in range(0, N, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        x = tl.load(x_ptr + cols, mask=cols < N, other=0.0).to(tl.float32)
        centred = tl.where(cols < N, x - mean, 0.0)
        squares += centred * centred
    rstd = 1 / tl.sqrt(tl.sum(squares, axis=0) / N + eps)
    tl.store(mean_ptr + row, mean)
    tl.store(rstd_ptr + row, rstd)

    for start in range(0, N, BLOCK_N):
        cols = start + tl.arange(0, BLOCK_N)
        mask = cols < N
        x = tl.load(x_ptr + cols, mask=mask, other=0.0).to(tl.float32)
        w = tl.load(w_ptr + cols, mask=mask)
        b = tl.load(b_ptr + cols, mask=mask)
        tl.store(y_ptr + cols, (x - mean) * rstd * w + b, mask=mask)


@triton.jit
def layer_norm_dx_kernel(dx_ptr, dy_ptr, x_ptr, w_ptr, mean_ptr, rstd_ptr, stride, N, BLOCK_N: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK_N)
    mask = cols < N
    x = tl.load(x_ptr + row * stride + cols, mask=mask, other=0.0).to(tl.float32)
    dy = tl.load(dy_ptr + row * stride + cols, mask=mask, other=0.0).to(tl.float32)
    w = tl.load(w_ptr + cols, mask=mask, other=0.0).to(tl.float32)
    rstd = tl.load(rstd_ptr + row)
    normed = tl.where(mask, (x - tl.load(mean_ptr + row)) * rstd, 0.0)
    scaled = w * dy
    slope = tl.sum(normed * scaled, axis=0) / N
    shift = tl.sum(scaled, axis=0) / N
    tl.store(dx_ptr + row * stride + cols, (scaled - normed * slope - shift) * rstd, mask=mask)


@triton.jit
def layer_norm_dwdb_kernel(
    dw_ptr, db_ptr, dy_ptr, x_ptr, mean_ptr, rstd_ptr, M, N, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr
):
    cols = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    dw = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    db = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for start in range(0, M, BLOCK_M):
        rows = start + tl.arange(0, BLOCK_M)
        mask = (rows[:, None] < M) & (cols[None, :] < N)
        offsets = rows[:, None] * N + cols[None, :]
        dy = tl.load(dy_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
        x = tl.load(x_ptr + offsets, mask=mask, other=0.0).to(tl.float32)
        mean = tl.load(mean_ptr + rows, mask=rows < M, other=0.0)
        rstd = tl.load(rstd_ptr + rows, mask=rows < M, other=0.0)
        dw += dy * (x - mean[:, None]) * rstd[:, None]
        db += dy
    tl.store(dw_ptr + cols, tl.sum(dw, axis=0), mask=cols < N)
    tl.store(db_ptr + cols, tl.sum(db, axis=0), mask=cols < N)


class LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, bias, eps):
        assert x.is_cuda and x.is_contiguous()
        y = torch.empty_like(x)
        rows = x.reshape(-1, x.shape[-1])
        M, N = rows.shape
        mean = torch.empty((M,), dtype=torch.float32, device="cuda")
        rstd = torch.empty((M,), dtype=torch.float32, device="cuda")
        block = min(65536 // x.element_size(), triton.next_power_of_2(N))
        if block < N:
            raise RuntimeError("the backward pass needs a row to fit in 64 KB")
        warps = min(max(block // 256, 1), 8)
        layer_norm_fwd_kernel[(M,)](
            rows, y, weight, bias, mean, rstd, rows.stride(0), N, eps, BLOCK_N=block, num_warps=warps
        )
        ctx.save_for_backward(rows, weight, mean, rstd)
        ctx.block, ctx.warps = block, warps
        return y

    @staticmethod
    def backward(ctx, dy):
        x, weight, mean, rstd = ctx.saved_tensors
        M, N = x.shape
        dy = dy.contiguous()
        dx = torch.empty_like(dy)
        dw = torch.zeros((N,), dtype=weight.dtype, device=weight.device)
        db = torch.zeros((N,), dtype=weight.dtype, device=weight.device)
        layer_norm_dx_kernel[(M,)](
            dx, dy, x, weight, mean, rstd, x.stride(0), N, BLOCK_N=ctx.block, num_warps=ctx.warps
        )
        layer_norm_dwdb_kernel[lambda meta: (triton.cdiv(N, meta["BLOCK_N"]),)](
            dw, db, dy, x, mean, rstd, M, N, BLOCK_M=32, BLOCK_N=128
        )
        return dx, dw, db, None


layer_norm = LayerNorm.apply


def test_layer_norm():
    results = {}
    for M, N, dtype in [(13, 77, torch.float32), (4096, 2048, torch.float16)]:
        x = torch.randn(M, N, dtype=dtype, device="cuda", requires_grad=True)
        weight = torch.rand(N, dtype=dtype, device="cuda", requires_grad=True)
        bias = torch.rand(N, dtype=dtype, device="cuda", requires_grad=True)
        y = layer_norm(x, weight, bias, 1e-5)
        y.backward(0.1 * torch.randn_like(x))
        results[f"{M}x{N}"] = {"y": y, "dx": x.grad, "dw": weight.grad, "db": bias.grad}
    return results


results = test_layer_norm()
