"""Group normalisation with an optional SiLU, as in a diffusion model's residual block."""

import torch
import triton
import triton.language as tl


@triton.jit
def group_stats_kernel(x_ptr, mean_ptr, rstd_ptr, group_numel, eps, BLOCK_SIZE: tl.constexpr):
    group = tl.program_id(0)
    sums = tl.zeros([BLOCK_SIZE], dtype=tl.float32)
    squares = tl.zeros([BLOCK_SIZE], dtype=tl.float32)
    for start in range(0, group_numel, BLOCK_SIZE):
        offsets = start + tl.arange(0, BLOCK_SIZE)
        x = tl.load(x_ptr + group * group_numel + offsets, mask=offsets < group_numel, other=0.0).to(
            tl.float32
        )
        sums += x
        squares += x * x
    mean = tl.sum(sums) / group_numel
    tl.store(mean_ptr + group, mean)
    tl.store(rstd_ptr + group, tl.rsqrt(tl.sum(squares) / group_numel - mean * mean + eps))


@triton.jit
def group_apply_kernel(
    x_ptr,
    y_ptr,
    mean_ptr,
    rstd_ptr,
    gamma_ptr,
    beta_ptr,
    channels,
    channels_per_group,
    pixels,
    ACTIVATION: tl.constexpr,
    BLOCK_SIZE: tl.constexpr,
):
    plane = tl.program_id(0)
    offsets = tl.program_id(1) * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    scale = tl.load(rstd_ptr + plane // channels_per_group) * tl.load(gamma_ptr + plane % channels)
    x = tl.load(x_ptr + plane * pixels + offsets, mask=offsets < pixels).to(tl.float32)
    y = (x - tl.load(mean_ptr + plane // channels_per_group)) * scale + tl.load(beta_ptr + plane % channels)
    if ACTIVATION == "silu":
        y = y * tl.sigmoid(y)
    tl.store(y_ptr + plane * pixels + offsets, y, mask=offsets < pixels)


class FusedGroupNorm(torch.nn.GroupNorm):
    def __init__(self, num_groups, num_channels, activation="none"):
        super().__init__(num_groups, num_channels)
        self.activation = activation

    def forward(self, x):
        if not x.is_cuda:
            y = super().forward(x)
            return torch.nn.functional.silu(y) if self.activation == "silu" else y
        x = x.contiguous()
        batch, channels, height, width = x.shape
        groups = batch * self.num_groups
        mean = torch.empty(groups, dtype=torch.float32, device=x.device)
        rstd = torch.empty_like(mean)
        y = torch.empty_like(x)
        group_stats_kernel[(groups,)](x, mean, rstd, x.numel() // groups, self.eps, BLOCK_SIZE=1024)
        group_apply_kernel[(batch * channels, triton.cdiv(height * width, 256))](
            x,
            y,
            mean,
            rstd,
            self.weight,
            self.bias,
            channels,
            channels // self.num_groups,
            height * width,
            ACTIVATION=self.activation,
            BLOCK_SIZE=256,
        )
        return y


if __name__ == "__main__":
    for shape, groups, activation in [((2, 6, 5, 7), 3, "none"), ((4, 320, 64, 64), 32, "silu")]:
        norm = FusedGroupNorm(groups, shape[1], activation).cuda().half()
        torch.nn.init.normal_(norm.weight)
        torch.nn.init.normal_(norm.bias)
        with torch.no_grad():
            y = norm(torch.randn(shape, device="cuda", dtype=torch.float16))
        print(shape, float(y.float().mean()))
