import torch
import torch.nn as nn
import triton
import triton.language as tl

# Reductions that reduce_rows knows.
SUM, MAX, MEAN, LOGSUMEXP = range(4)


@triton.jit
def affine(
    src, weight, bias, dst, n_rows, n_out, n_in, ROWS: tl.constexpr, OUTS: tl.constexpr, INS: tl.constexpr
):
    tile = tl.program_id(0)
    row_tiles = tl.cdiv(n_rows, ROWS)
    i = (tile % row_tiles) * ROWS + tl.arange(0, ROWS)
    j = (tile // row_tiles) * OUTS + tl.arange(0, OUTS)
    p = tl.arange(0, INS)

    src += i[:, None] * n_in + p[None, :]
    weight += j[None, :] * n_in + p[:, None]
    result = tl.zeros((ROWS, OUTS), dtype=tl.float32)
    for done in range(0, n_in, INS):
        inside = done + p < n_in
        u = tl.load(src, mask=(i < n_rows)[:, None] & inside[None, :], other=0.0)
        v = tl.load(weight, mask=inside[:, None] & (j < n_out)[None, :], other=0.0)
        result += tl.dot(u, v)
        src += INS
        weight += INS
    result += tl.load(bias + j, mask=j < n_out, other=0.0)[None, :]
    tl.store(dst + i[:, None] * n_out + j[None, :], result, mask=(i < n_rows)[:, None] & (j < n_out)[None, :])


@triton.jit
def reduce_rows(src, dst, width, OP: tl.constexpr, WIDTH: tl.constexpr):
    i = tl.program_id(0)
    j = tl.arange(0, WIDTH)
    values = tl.load(src + i * width + j, mask=j < width, other=0.0).to(tl.float32)
    if OP == 0:
        result = tl.sum(values, 0)
    elif OP == 1:
        result = tl.max(tl.where(j < width, values, float("-inf")), 0)
    elif OP == 2:
        result = tl.sum(values, 0) / width
    else:
        values = tl.where(j < width, values, float("-inf"))
        top = tl.max(values, 0)
        result = top + tl.log(tl.sum(tl.exp(values - top), 0))
    tl.store(dst + i, result)


def linear(x, layer):
    n_rows, n_in = x.shape
    n_out = layer.out_features
    y = torch.empty(n_rows, n_out, dtype=x.dtype, device="cuda")
    tiles = triton.cdiv(n_rows, 64) * triton.cdiv(n_out, 128)
    affine[(tiles,)](
        x.contiguous(), layer.weight, layer.bias, y, n_rows, n_out, n_in, ROWS=64, OUTS=128, INS=32
    )
    return y


def reduce(x, op):
    """Reduce dimension 1 and keep it."""
    n_rows, width = x.shape
    y = torch.empty(n_rows, 1, dtype=x.dtype, device="cuda")
    reduce_rows[(n_rows,)](x, y, width, OP=op, WIDTH=triton.next_power_of_2(width))
    return y


class Model(nn.Module):
    def __init__(self, in_features, out_features):
        super().__init__()
        self.linear = nn.Linear(in_features, out_features)

    def forward(self, x):
        x = linear(x, self.linear)
        for op in (SUM, MAX, MEAN, LOGSUMEXP, LOGSUMEXP):
            x = reduce(x, op)
        return x


batch_size = 1024
in_features = 8192
out_features = 8192


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features]
