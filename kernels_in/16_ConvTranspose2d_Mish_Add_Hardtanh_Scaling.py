import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def _softplus(x):
    return tl.maximum(x, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(x)))


@triton.jit
def _tanh(x):
    return 2.0 * tl.sigmoid(2.0 * x) - 1.0


@triton.jit
def _mish_add_fwd(in_ptr, res_ptr, total, add_value, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(in_ptr + idx, mask=ok, other=0.0).to(tl.float32)
    soft = _softplus(z)
    z = z * _tanh(soft)
    z = z + add_value
    tl.store(res_ptr + idx, z, mask=ok)


@triton.jit
def _hardtanh_scale_fwd(in_ptr, res_ptr, total, scale, TILE: tl.constexpr):
    idx = tl.program_id(0).to(tl.int64) * TILE + tl.arange(0, TILE)
    ok = idx < total
    z = tl.load(in_ptr + idx, mask=ok, other=0.0).to(tl.float32)
    z = tl.minimum(tl.maximum(z, -1.0), 1.0)
    z = z * scale
    tl.store(res_ptr + idx, z, mask=ok)


class Model(nn.Module):
    def __init__(
        self, in_channels, out_channels, kernel_size, stride, padding, output_padding, add_value, scale
    ):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose2d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.add_value = add_value
        self.scale = scale

    def forward(self, x):
        conv_out = self.conv_transpose(x).contiguous()

        h = torch.empty_like(conv_out)
        _mish_add_fwd[(triton.cdiv(conv_out.numel(), 4096),)](
            conv_out, h, conv_out.numel(), self.add_value, TILE=4096
        )

        out = torch.empty_like(h)
        _hardtanh_scale_fwd[(triton.cdiv(h.numel(), 4096),)](h, out, h.numel(), self.scale, TILE=4096)
        return out


batch_size = 128
height, width = 128, 128
in_channels = 64
out_channels = 64
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
add_value = 0.5
scale = 2


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, add_value, scale]
