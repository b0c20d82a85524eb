import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def fc_kernel(
    act_ptr,
    weight_ptr,
    bias_ptr,
    res_ptr,
    num_rows,
    num_cols,
    num_inner,
    act_stride_r,
    act_stride_i,
    weight_stride_c,
    weight_stride_i,
    ROW_TILE: tl.constexpr,
    COL_TILE: tl.constexpr,
    INNER_TILE: tl.constexpr,
):
    row_ids = tl.program_id(1) * ROW_TILE + tl.arange(0, ROW_TILE)
    col_ids = tl.program_id(0) * COL_TILE + tl.arange(0, COL_TILE)
    inner_ids = tl.arange(0, INNER_TILE)
    act_ptrs = act_ptr + row_ids[:, None] * act_stride_r + inner_ids[None, :] * act_stride_i
    weight_ptrs = weight_ptr + inner_ids[:, None] * weight_stride_i + col_ids[None, :] * weight_stride_c

    # Start the accumulator from the bias.
    bias = tl.load(bias_ptr + col_ids, mask=col_ids < num_cols, other=0.0).to(tl.float32)
    res = tl.zeros((ROW_TILE, COL_TILE), dtype=tl.float32) + bias[None, :]
    for inner_start in range(0, num_inner, INNER_TILE):
        inner_ok = inner_start + inner_ids < num_inner
        act = tl.load(act_ptrs, mask=(row_ids[:, None] < num_rows) & inner_ok[None, :], other=0.0)
        weight = tl.load(weight_ptrs, mask=inner_ok[:, None] & (col_ids[None, :] < num_cols), other=0.0)
        res = tl.dot(act, weight, res)
        act_ptrs += INNER_TILE * act_stride_i
        weight_ptrs += INNER_TILE * weight_stride_i

    res_ok = (row_ids[:, None] < num_rows) & (col_ids[None, :] < num_cols)
    tl.store(res_ptr + row_ids[:, None] * num_cols + col_ids[None, :], res, mask=res_ok)


@triton.jit
def gn_kernel(
    src_ptr,
    gamma_ptr,
    beta_ptr,
    dst_ptr,
    num_rows,
    num_cols,
    eps,
    GROUP_WIDTH: tl.constexpr,
    ROW_TILE: tl.constexpr,
    COL_TILE: tl.constexpr,
):
    # Groups are narrow, so a program normalises one group for ROW_TILE rows.
    row_ids = tl.program_id(0) * ROW_TILE + tl.arange(0, ROW_TILE)
    within = tl.arange(0, COL_TILE)
    col_ids = tl.program_id(1) * GROUP_WIDTH + within
    ok = (row_ids[:, None] < num_rows) & (within[None, :] < GROUP_WIDTH)
    where = row_ids[:, None] * num_cols + col_ids[None, :]

    vals = tl.load(src_ptr + where, mask=ok, other=0.0).to(tl.float32)
    mean = tl.sum(vals, axis=1, keep_dims=True) / GROUP_WIDTH
    diff = tl.where(ok, vals - mean, 0.0)
    var = tl.sum(diff * diff, axis=1, keep_dims=True) / GROUP_WIDTH
    gamma = tl.load(gamma_ptr + col_ids, mask=within < GROUP_WIDTH, other=0.0)
    beta = tl.load(beta_ptr + col_ids, mask=within < GROUP_WIDTH, other=0.0)
    tl.store(dst_ptr + where, diff * tl.rsqrt(var + eps) * gamma[None, :] + beta[None, :], mask=ok)


@triton.jit
def leaky_double_kernel(src_ptr, dst_ptr, count, slope, TILE: tl.constexpr):
    ids = tl.program_id(0) * TILE + tl.arange(0, TILE)
    vals = tl.load(src_ptr + ids, mask=ids < count).to(tl.float32)
    vals = tl.where(vals > 0, vals, slope * vals)
    tl.store(dst_ptr + ids, vals + vals, mask=ids < count)


class Model(nn.Module):
    def __init__(self, input_size, hidden_size, num_groups):
        super().__init__()
        self.fc = nn.Linear(input_size, hidden_size)
        self.gn = nn.GroupNorm(num_groups, hidden_size)

    def _fc(self, x):
        weight = self.fc.weight
        num_rows, num_inner = x.shape
        num_cols = weight.shape[0]
        res = torch.empty((num_rows, num_cols), dtype=x.dtype, device=x.device)
        fc_kernel[(triton.cdiv(num_cols, 64), triton.cdiv(num_rows, 128))](
            x,
            weight,
            self.fc.bias,
            res,
            num_rows,
            num_cols,
            num_inner,
            x.stride(0),
            x.stride(1),
            weight.stride(0),
            weight.stride(1),
            ROW_TILE=128,
            COL_TILE=64,
            INNER_TILE=32,
        )
        return res

    def _gn(self, x):
        num_rows, num_cols = x.shape
        width = num_cols // self.gn.num_groups
        res = torch.empty_like(x)
        gn_kernel[(triton.cdiv(num_rows, 32), self.gn.num_groups)](
            x,
            self.gn.weight,
            self.gn.bias,
            res,
            num_rows,
            num_cols,
            self.gn.eps,
            GROUP_WIDTH=width,
            ROW_TILE=32,
            COL_TILE=triton.next_power_of_2(width),
        )
        return res

    def forward(self, x):
        if not x.is_cuda:
            raise ValueError("this model only runs on CUDA")
        normed = self._gn(self._fc(x))
        res = torch.empty_like(normed)
        leaky_double_kernel[(triton.cdiv(res.numel(), 1024),)](normed, res, res.numel(), 0.01, TILE=1024)
        return res


batch_size = 1024
input_size = 8192
hidden_size = 8192
num_groups = 512


def get_inputs():
    return [torch.rand(batch_size, input_size)]


def get_init_inputs():
    return [input_size, hidden_size, num_groups]
