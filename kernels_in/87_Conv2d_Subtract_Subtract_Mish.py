import torch
import torch.nn as nn
import torch.nn.functional as F
import triton
import triton.language as tl


@triton.jit
def triton_apply_subtract(src, dst, size, subtract_value_1, subtract_value_2, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(src + index, mask=inside, other=0.0).to(tl.float32)
    u = u - subtract_value_1
    u = u - subtract_value_2
    tl.store(dst + index, u, mask=inside)


@triton.jit
def triton_mish(src, dst, size, XBLOCK: tl.constexpr):
    index = tl.program_id(0).to(tl.int64) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(src + index, mask=inside, other=0.0).to(tl.float32)
    soft = tl.maximum(u, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(u)))
    decay = tl.exp(-2.0 * tl.abs(soft))
    u = u * (tl.where(soft < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay))
    tl.store(dst + index, u, mask=inside)


def fused_forward(x, conv_weight, conv_bias, subtract_value_1, subtract_value_2):
    assert x.is_cuda
    conv_out = F.conv2d(x, conv_weight, conv_bias).contiguous()

    h = torch.empty_like(conv_out)
    triton_apply_subtract[(triton.cdiv(conv_out.numel(), 2048),)](
        conv_out, h, conv_out.numel(), subtract_value_1, subtract_value_2, XBLOCK=2048
    )

    out = torch.empty_like(h)
    triton_mish[(triton.cdiv(h.numel(), 2048),)](h, out, h.numel(), XBLOCK=2048)
    return out


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size, subtract_value_1, subtract_value_2):
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel_size)
        self.subtract_value_1 = subtract_value_1
        self.subtract_value_2 = subtract_value_2

    def forward(self, x):
        return fused_forward(
            x, self.conv.weight, self.conv.bias, self.subtract_value_1, self.subtract_value_2
        )


batch_size = 128
height, width = 256, 256
in_channels = 8
out_channels = 64
kernel_size = 3
subtract_value_1 = 0.5
subtract_value_2 = 0.2


def get_inputs():
    return [torch.rand(batch_size, in_channels, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, subtract_value_1, subtract_value_2]
