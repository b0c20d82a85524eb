import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def dense_kernel(
    x_ptr,
    kernel_ptr,
    offset_ptr,
    y_ptr,
    n_samples,
    n_units,
    n_inputs,
    SAMPLES: tl.constexpr,
    UNITS: tl.constexpr,
    INPUTS: tl.constexpr,
):
    sample = tl.program_id(0) * SAMPLES + tl.arange(0, SAMPLES)
    unit = tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    # Clamp the indices at the edges, so that only the inner dimension needs a mask.
    x_row = x_ptr + tl.minimum(sample, n_samples - 1)[:, None] * n_inputs
    kernel_col = kernel_ptr + tl.minimum(unit, n_units - 1)[None, :] * n_inputs

    y = tl.zeros((SAMPLES, UNITS), dtype=tl.float32)
    for first in range(0, n_inputs, INPUTS):
        i = first + tl.arange(0, INPUTS)
        x = tl.load(x_row + i[None, :], mask=i[None, :] < n_inputs, other=0.0)
        kernel = tl.load(kernel_col + i[:, None], mask=i[:, None] < n_inputs, other=0.0)
        y = tl.dot(x, kernel, y)
    y += tl.load(offset_ptr + unit, mask=unit < n_units, other=0.0)[None, :]
    wanted = (sample[:, None] < n_samples) & (unit[None, :] < n_units)
    tl.store(y_ptr + sample[:, None] * n_units + unit[None, :], y, mask=wanted)


@triton.jit
def batchnorm_kernel(y_ptr, mean_ptr, var_ptr, weight_ptr, bias_ptr, n_units, eps, UNITS: tl.constexpr):
    sample = tl.program_id(0)
    unit = tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    wanted = unit < n_units
    y = tl.load(y_ptr + sample * n_units + unit, mask=wanted, other=0.0).to(tl.float32)
    y -= tl.load(mean_ptr + unit, mask=wanted, other=0.0).to(tl.float32)
    y /= tl.sqrt(tl.load(var_ptr + unit, mask=wanted, other=1.0).to(tl.float32) + eps)
    y *= tl.load(weight_ptr + unit, mask=wanted, other=0.0).to(tl.float32)
    y += tl.load(bias_ptr + unit, mask=wanted, other=0.0).to(tl.float32)
    tl.store(y_ptr + sample * n_units + unit, y, mask=wanted)


@triton.jit
def bias_divide_swish_kernel(y_ptr, bias_ptr, out_ptr, n_units, divide_value, UNITS: tl.constexpr):
    sample = tl.program_id(0)
    unit = tl.program_id(1) * UNITS + tl.arange(0, UNITS)
    wanted = unit < n_units
    y = tl.load(y_ptr + sample * n_units + unit, mask=wanted, other=0.0).to(tl.float32)
    y = (y + tl.load(bias_ptr).to(tl.float32)) / divide_value
    tl.store(out_ptr + sample * n_units + unit, y * tl.sigmoid(y), mask=wanted)


class Model(nn.Module):
    """Uses the running statistics of the batch norm, so it is for evaluation only."""

    def __init__(self, in_features, out_features, bn_eps, bn_momentum, bias_shape, divide_value):
        super().__init__()
        self.dense = nn.Linear(in_features, out_features)
        self.norm = nn.BatchNorm1d(out_features, eps=bn_eps, momentum=bn_momentum)
        self.extra_bias = nn.Parameter(torch.randn(bias_shape))
        assert self.extra_bias.numel() == 1, "the bias must be a single value"
        self.divide_value = divide_value

    def forward(self, x):
        assert x.is_cuda
        x = x.contiguous()
        n_samples, n_inputs = x.shape
        n_units = self.dense.out_features
        y = torch.empty((n_samples, n_units), dtype=x.dtype, device=x.device)
        out = torch.zeros_like(y)

        tiles = (triton.cdiv(n_samples, 64), triton.cdiv(n_units, 64))
        dense_kernel[tiles](
            x,
            self.dense.weight,
            self.dense.bias,
            y,
            n_samples,
            n_units,
            n_inputs,
            SAMPLES=64,
            UNITS=64,
            INPUTS=32,
        )

        strips = (n_samples, triton.cdiv(n_units, 512))
        norm = self.norm
        batchnorm_kernel[strips](
            y, norm.running_mean, norm.running_var, norm.weight, norm.bias, n_units, norm.eps, UNITS=512
        )
        bias_divide_swish_kernel[strips](y, self.extra_bias, out, n_units, self.divide_value, UNITS=512)
        return out


batch_size = 1024
in_features = 8192
out_features = 8192
bn_eps = 1e-05
bn_momentum = 0.1
bias_shape = (1,)
divide_value = 1.0


def get_inputs():
    return [torch.rand(batch_size, in_features)]


def get_init_inputs():
    return [in_features, out_features, bn_eps, bn_momentum, bias_shape, divide_value]
