"""A linear layer with its bias and activation fused, on block pointers."""

import torch
import triton
import triton.language as tl


def cuda_configs():
    configs = [
        triton.Config(
            {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 32}, num_stages=4, num_warps=4, maxnreg=255
        ),
        triton.Config({"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32}, num_stages=5, num_warps=2),
    ]
    if torch.cuda.get_device_capability()[0] == 9:
        configs.append(
            triton.Config(
                {"BLOCK_M": 128, "BLOCK_N": 256, "BLOCK_K": 64}, num_stages=3, num_warps=8, num_ctas=2
            )
        )
    return configs


@triton.jit
def gelu(x):
    return 0.5 * x * (1.0 + tl.math.erf(x * 0.7071067811865476))


@triton.autotune(configs=cuda_configs(), key=["M", "N", "K"])
@triton.jit
def linear_kernel(
    x_ptr,
    w_ptr,
    bias_ptr,
    y_ptr,
    M,
    N,
    K,
    stride_xm,
    stride_xk,
    stride_wn,
    stride_wk,
    stride_ym,
    stride_yn,
    ACTIVATION: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    pid_m, pid_n = tl.swizzle2d(tl.program_id(0), tl.program_id(1), tl.num_programs(0), tl.num_programs(1), 8)
    x_block = tl.make_block_ptr(
        x_ptr, (M, K), (stride_xm, stride_xk), (pid_m * BLOCK_M, 0), (BLOCK_M, BLOCK_K), (1, 0)
    )
    w_block = tl.make_block_ptr(
        w_ptr, (K, N), (stride_wk, stride_wn), (0, pid_n * BLOCK_N), (BLOCK_K, BLOCK_N), (0, 1)
    )
    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for _ in range(0, K, BLOCK_K):
        acc += tl.dot(tl.load(x_block, boundary_check=(0, 1)), tl.load(w_block, boundary_check=(0, 1)))
        x_block = tl.advance(x_block, (0, BLOCK_K))
        w_block = w_block.advance((BLOCK_K, 0))

    if bias_ptr is not None:
        bias_block = tl.make_block_ptr(bias_ptr, (N,), (1,), (pid_n * BLOCK_N,), (BLOCK_N,), (0,))
        acc += tl.load(bias_block, boundary_check=(0,))[None, :]
    if ACTIVATION == "gelu":
        acc = gelu(acc)
    elif ACTIVATION == "relu":
        acc = tl.maximum(acc, 0.0)
    y_block = tl.make_block_ptr(
        y_ptr, (M, N), (stride_ym, stride_yn), (pid_m * BLOCK_M, pid_n * BLOCK_N), (BLOCK_M, BLOCK_N), (1, 0)
    )
    tl.store(y_block, acc.to(y_ptr.dtype.element_ty), boundary_check=(0, 1))


def linear(x, weight, bias=None, activation=""):
    rows = x.reshape(-1, x.shape[-1])
    (M, K), N = rows.shape, weight.shape[0]
    assert weight.shape[1] == K, "incompatible dimensions"
    y = torch.empty((M, N), device=x.device, dtype=x.dtype)
    linear_kernel[lambda META: (triton.cdiv(M, META["BLOCK_M"]), triton.cdiv(N, META["BLOCK_N"]))](
        rows,
        weight,
        bias,
        y,
        M,
        N,
        K,
        rows.stride(0),
        rows.stride(1),
        weight.stride(0),
        weight.stride(1),
        y.stride(0),
        y.stride(1),
        ACTIVATION=activation,
    )
    return y.view(*x.shape[:-1], N)


def test_linear():
    def tensor(*shape):
        return torch.randn(shape, device="cuda", dtype=torch.float16)

    return {
        "odd_pitch": linear(tensor(7, 13), tensor(21, 13)),
        "relu": linear(tensor(2, 70, 72), tensor(40, 72), tensor(40), "relu"),
        "gelu": linear(tensor(2, 1024, 1024), tensor(4096, 1024) / 32, tensor(4096), "gelu"),
    }


results = test_linear()
