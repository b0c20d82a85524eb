import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_mish_tanh(X, Out, size, XBLOCK: tl.constexpr):
    index = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)
    inside = index < size
    u = tl.load(X + index, mask=inside, other=0.0).to(tl.float32)
    soft = tl.maximum(u, 0.0) + tl.log(1.0 + tl.exp(-tl.abs(u)))
    decay = tl.exp(-2.0 * tl.abs(soft))
    u = u * (tl.where(soft < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay))
    decay = tl.exp(-2.0 * tl.abs(u))
    u = tl.where(u < 0, -1.0, 1.0) * (1.0 - decay) / (1.0 + decay)
    tl.store(Out + index, u, mask=inside)


class Model(nn.Module):
    def __init__(self, in_channels, out_channels, kernel_size):
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)

    def forward(self, x):
        assert x.is_cuda
        conv_out = self.conv(x).contiguous()

        out = torch.empty_like(conv_out)
        triton_mish_tanh[(triton.cdiv(conv_out.numel(), 1024),)](conv_out, out, conv_out.numel(), XBLOCK=1024)
        return out


batch_size = 16
depth, height, width = 32, 64, 64
in_channels = 32
out_channels = 64
kernel_size = 3


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size]
