import torch
import torch.nn as nn
import triton
import triton.language as tl

INV_SQRT2 = tl.constexpr(0.7071067811865476)


@triton.jit
def tile_indices(axis: tl.constexpr, SIZE: tl.constexpr):
    return tl.program_id(axis) * SIZE + tl.arange(0, SIZE)


@triton.jit
def mm_bias(
    x_ptr,
    wt_ptr,
    b_ptr,
    z_ptr,
    M,
    N,
    K,
    sx_m,
    sx_k,
    sw_k,
    sw_n,
    M_BLOCK: tl.constexpr,
    N_BLOCK: tl.constexpr,
    K_BLOCK: tl.constexpr,
):
    ms = tile_indices(0, M_BLOCK)
    ns = tile_indices(1, N_BLOCK)
    z = tl.zeros((M_BLOCK, N_BLOCK), dtype=tl.float32)
    for k_base in range(0, K, K_BLOCK):
        ks = k_base + tl.arange(0, K_BLOCK)
        x = tl.load(
            x_ptr + ms[:, None] * sx_m + ks[None, :] * sx_k,
            mask=(ms[:, None] < M) & (ks[None, :] < K),
            other=0.0,
        )
        w = tl.load(
            wt_ptr + ks[:, None] * sw_k + ns[None, :] * sw_n,
            mask=(ks[:, None] < K) & (ns[None, :] < N),
            other=0.0,
        )
        z += tl.dot(x, w)
    z += tl.load(b_ptr + ns, mask=ns < N, other=0.0)[None, :]
    tl.store(z_ptr + ms[:, None] * N + ns[None, :], z, mask=(ms[:, None] < M) & (ns[None, :] < N))


@triton.jit
def activations(z_ptr, add_ptr, M, N, M_BLOCK: tl.constexpr, N_BLOCK: tl.constexpr):
    ms = tile_indices(0, M_BLOCK)
    ns = tile_indices(1, N_BLOCK)
    z_ptrs = z_ptr + ms[:, None] * N + ns[None, :]
    mask = (ms[:, None] < M) & (ns[None, :] < N)
    z = tl.load(z_ptrs, mask=mask, other=0.0).to(tl.float32)
    z += tl.load(add_ptr + ns, mask=ns < N, other=0.0)[None, :]
    z = tl.sigmoid(z) * z  # swish
    z = 2.0 * tl.sigmoid(2.0 * z) - 1.0  # tanh
    z = 0.5 * z * (1.0 + tl.erf(z * INV_SQRT2))  # gelu
    z = tl.minimum(tl.maximum(z, -1.0), 1.0)  # hardtanh
    tl.store(z_ptrs, z, mask=mask)


class Model(nn.Module):
    def __init__(self, in_features, out_features, add_value_shape):
        super().__init__()
        self.weight_t = nn.Parameter(torch.empty(in_features, out_features))
        self.bias = nn.Parameter(torch.empty(out_features))
        self.add_value = nn.Parameter(torch.randn(add_value_shape))
        for p in (self.weight_t, self.bias):
            nn.init.uniform_(p, -(in_features**-0.5), in_features**-0.5)

    def forward(self, x):
        if x.device.type != "xpu":
            x = x.to("xpu")
        wt = self.weight_t
        M = x.size(0)
        K, N = wt.size()
        z = torch.empty(M, N, dtype=x.dtype, device="xpu")
        mm_bias[(triton.cdiv(M, 128), triton.cdiv(N, 64))](
            x,
            wt,
            self.bias,
            z,
            M,
            N,
            K,
            x.stride(0),
            x.stride(1),
            wt.stride(0),
            wt.stride(1),
            M_BLOCK=128,
            N_BLOCK=64,
            K_BLOCK=32,
        )
        activations[(triton.cdiv(M, 32), triton.cdiv(N, 64))](z, self.add_value, M, N, M_BLOCK=32, N_BLOCK=64)
        return z


batch_size = 1024
in_features = 8192
out_features = 8192
add_value_shape = (8192,)


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, add_value_shape]
