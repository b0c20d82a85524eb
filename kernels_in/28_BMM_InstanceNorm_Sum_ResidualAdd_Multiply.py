"""Linear, instance norm of each row, then (norm + y) * y."""

import torch
import triton
import triton.language as tl


@triton.jit
def project_kernel(
    input_pointer,
    weight_pointer,
    bias_pointer,
    output_pointer,
    batch_dim,
    in_dim,
    out_dim,
    input_batch_stride,
    input_feat_stride,
    weight_in_stride,
    weight_out_stride,
    BLOCK_BATCH: tl.constexpr = 64,
    BLOCK_OUT: tl.constexpr = 64,
    BLOCK_IN: tl.constexpr = 32,
):
    batch_offset = tl.program_id(axis=0) * BLOCK_BATCH + tl.arange(0, BLOCK_BATCH)
    out_offset = tl.program_id(axis=1) * BLOCK_OUT + tl.arange(0, BLOCK_OUT)
    batch_mask = batch_offset < batch_dim
    out_mask = out_offset < out_dim

    input_rows = input_pointer + input_batch_stride * batch_offset[:, None]
    weight_columns = weight_pointer + weight_out_stride * out_offset[None, :]

    accum = tl.zeros((BLOCK_BATCH, BLOCK_OUT), dtype=tl.float32)
    for block_index in range(0, tl.cdiv(in_dim, BLOCK_IN)):
        in_offset = block_index * BLOCK_IN + tl.arange(0, BLOCK_IN)
        in_mask = in_offset < in_dim
        input_block = tl.load(
            input_rows + input_feat_stride * in_offset[None, :],
            mask=batch_mask[:, None] & in_mask[None, :],
            other=0.0,
        )
        weight_block = tl.load(
            weight_columns + weight_in_stride * in_offset[:, None],
            mask=in_mask[:, None] & out_mask[None, :],
            other=0.0,
        )
        accum += tl.dot(input_block, weight_block)

    accum += tl.load(bias_pointer + out_offset, mask=out_mask, other=0.0)[None, :]
    tl.store(
        output_pointer + out_dim * batch_offset[:, None] + out_offset[None, :],
        accum,
        mask=batch_mask[:, None] & out_mask[None, :],
    )


@triton.jit
def instance_norm_kernel(input_pointer, output_pointer, feat_dim, eps, BLOCK_FEAT: tl.constexpr):
    feat_offset = tl.arange(0, BLOCK_FEAT)
    feat_mask = feat_offset < feat_dim
    offset = tl.program_id(axis=0) * feat_dim + feat_offset

    row = tl.load(input_pointer + offset, mask=feat_mask, other=0.0).to(tl.float32)
    deviation = tl.where(feat_mask, row - tl.sum(row) / feat_dim, 0.0)
    inv_std = 1.0 / tl.sqrt(tl.sum(deviation * deviation) / feat_dim + eps)
    tl.store(output_pointer + offset, deviation * inv_std, mask=feat_mask)


@triton.jit
def add_multiply_kernel(input_pointer, other_pointer, output_pointer, size, BLOCK_SIZE: tl.constexpr):
    offset = tl.program_id(axis=0) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    mask = offset < size
    value = tl.load(input_pointer + offset, mask=mask).to(tl.float32)
    other = tl.load(other_pointer + offset, mask=mask).to(tl.float32)
    tl.store(output_pointer + offset, (value + other) * other, mask=mask)


def kernel_function(x, y, weight, bias, eps):
    assert x.is_cuda and y.is_cuda, "Both inputs must be CUDA tensors."
    batch_dim, in_dim = x.shape
    out_dim = len(weight)
    assert y.shape == (batch_dim, out_dim), "y must have the shape of the projection."

    projected = torch.empty((batch_dim, out_dim), device=x.device, dtype=x.dtype)
    normalised = torch.empty_like(projected)
    output = torch.empty_like(projected)

    project_kernel[(triton.cdiv(batch_dim, 64), triton.cdiv(out_dim, 64))](
        x,
        weight,
        bias,
        projected,
        batch_dim,
        in_dim,
        out_dim,
        x.stride(0),
        x.stride(1),
        weight.stride(1),
        weight.stride(0),
    )
    instance_norm_kernel[(batch_dim,)](
        projected, normalised, out_dim, eps, BLOCK_FEAT=triton.next_power_of_2(out_dim), num_warps=8
    )
    size = output.numel()
    add_multiply_kernel[(triton.cdiv(size, 1024),)](normalised, y.contiguous(), output, size, BLOCK_SIZE=1024)
    return output


class Model(torch.nn.Module):
    def __init__(self, in_features, out_features, eps):
        super().__init__()
        self.bmm = torch.nn.Linear(in_features, out_features)
        self.eps = eps

    def forward(self, x, y):
        return kernel_function(x, y, self.bmm.weight, self.bmm.bias, self.eps)


batch_size = 1024
in_features = 8192
out_features = 8192
eps = 1e-05


def get_inputs():
    return [torch.rand(batch_size, in_features), torch.rand(batch_size, out_features)]


def get_init_inputs():
    return [in_features, out_features, eps]
