import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def triton_conv_transpose3d(
    x_ptr,
    weight_ptr,
    bias_ptr,
    out_ptr,
    N,
    C_IN,
    C_OUT,
    D,
    H,
    W,
    OD,
    OH,
    OW,
    KS: tl.constexpr,
    STRIDE: tl.constexpr,
    PAD: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
):
    plane = OD * OH * OW
    pixel = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    co = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)
    pixel_ok = pixel < N * plane
    image = pixel // plane
    pos = pixel % plane
    ow = pos % OW
    oh = pos // OW % OH
    od = pos // (OH * OW)

    acc = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    taps = KS * KS * KS
    depth = C_IN * taps
    for start in range(0, depth, BLOCK_K):
        k = start + tl.arange(0, BLOCK_K)
        kw = k % KS
        kh = k // KS % KS
        kd = k // (KS * KS) % KS
        ci = k // (KS * KS * KS)
        # a tap counts only where it lands on an input pixel
        td = od[:, None] + PAD - kd[None, :]
        iz = td // STRIDE
        th = oh[:, None] + PAD - kh[None, :]
        ih = th // STRIDE
        tw = ow[:, None] + PAD - kw[None, :]
        iw = tw // STRIDE
        hit = pixel_ok[:, None] & (k < depth)[None, :]
        hit = hit & (td >= 0) & (td % STRIDE == 0) & (iz < D)
        hit = hit & (th >= 0) & (th % STRIDE == 0) & (ih < H)
        hit = hit & (tw >= 0) & (tw % STRIDE == 0) & (iw < W)
        patch = tl.load(
            x_ptr + (((image[:, None] * C_IN + ci[None, :]) * D + iz) * H + ih) * W + iw, mask=hit, other=0.0
        )
        filt = tl.load(
            weight_ptr + (ci[:, None] * C_OUT + co[None, :]) * taps + (k % taps)[:, None],
            mask=(k < depth)[:, None] & (co < C_OUT)[None, :],
            other=0.0,
        )
        acc += tl.dot(patch, filt)

    acc += tl.load(bias_ptr + co, mask=co < C_OUT, other=0.0).to(tl.float32)[None, :]
    tl.store(
        out_ptr + (image[:, None] * C_OUT + co[None, :]) * plane + pos[:, None],
        acc,
        mask=pixel_ok[:, None] & (co < C_OUT)[None, :],
    )


@triton.jit
def triton_leaky_relu_scale(
    x_ptr, multiplier_ptr, out_ptr, planes, channels, spatial, PLANES: tl.constexpr, BS: tl.constexpr
):
    plane = tl.program_id(0) * PLANES + tl.arange(0, PLANES)
    pos = tl.program_id(1) * BS + tl.arange(0, BS)
    i = plane[:, None] * spatial + pos[None, :]
    valid = (plane < planes)[:, None] & (pos < spatial)[None, :]
    ch = (plane % channels)[:, None]
    a = tl.load(x_ptr + i, mask=valid, other=0.0).to(tl.float32)
    multiplier = tl.load(multiplier_ptr + ch).to(tl.float32)
    a = tl.where(a >= 0, a, a * 0.2)
    a = a * multiplier
    tl.store(out_ptr + i, a, mask=valid)


@triton.jit
def triton_leaky_relu(x_ptr, out_ptr, count, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    a = tl.load(x_ptr + i, mask=valid, other=0.0).to(tl.float32)
    a = tl.where(a >= 0, a, a * 0.2)
    tl.store(out_ptr + i, a, mask=valid)


@triton.jit
def triton_max_pool3d(x_ptr, out_ptr, count, D, H, W, OD, OH, OW, POOL: tl.constexpr, BS: tl.constexpr):
    i = tl.program_id(0) * BS + tl.arange(0, BS)
    valid = i < count
    ow = i % OW
    oh = i // OW % OH
    od = i // (OW * OH) % OD
    plane = i // (OW * OH * OD)
    corner = ((plane * D + od * POOL) * H + oh * POOL) * W + ow * POOL
    best = tl.full((BS,), float("-inf"), tl.float32)
    for kd in range(POOL):
        for kh in range(POOL):
            for kw in range(POOL):
                a = tl.load(x_ptr + corner + (kd * H + kh) * W + kw, mask=valid, other=0.0).to(tl.float32)
                best = tl.maximum(best, a)
    tl.store(out_ptr + i, best, mask=valid)


class Model(nn.Module):
    def __init__(
        self, in_channels, out_channels, kernel_size, stride, padding, output_padding, multiplier_shape
    ):
        super().__init__()
        self.conv_transpose = nn.ConvTranspose3d(
            in_channels,
            out_channels,
            kernel_size,
            stride=stride,
            padding=padding,
            output_padding=output_padding,
        )
        self.stride = stride
        self.padding = padding
        self.output_padding = output_padding
        self.multiplier = nn.Parameter(torch.randn(multiplier_shape))

    def forward(self, x):
        x = x.contiguous()
        batch, c_in, in_d, in_h, in_w = x.shape
        c_out, ks = self.conv_transpose.weight.shape[1], self.conv_transpose.weight.shape[2]
        assert c_in == self.conv_transpose.weight.shape[0], "wrong number of input channels"
        out_d = (in_d - 1) * self.stride - 2 * self.padding + ks + self.output_padding
        out_h = (in_h - 1) * self.stride - 2 * self.padding + ks + self.output_padding
        out_w = (in_w - 1) * self.stride - 2 * self.padding + ks + self.output_padding
        conv_out = torch.empty((batch, c_out, out_d, out_h, out_w), device=x.device, dtype=x.dtype)
        grid = (triton.cdiv(batch * out_d * out_h * out_w, 128), triton.cdiv(c_out, 32))
        triton_conv_transpose3d[grid](
            x,
            self.conv_transpose.weight.contiguous(),
            self.conv_transpose.bias,
            conv_out,
            batch,
            c_in,
            c_out,
            in_d,
            in_h,
            in_w,
            out_d,
            out_h,
            out_w,
            KS=ks,
            STRIDE=self.stride,
            PAD=self.padding,
            BLOCK_M=128,
            BLOCK_N=32,
            BLOCK_K=32,
            num_warps=8,
        )

        h = torch.empty_like(conv_out)
        planes = conv_out.shape[0] * conv_out.shape[1]
        spatial = conv_out.numel() // planes
        grid = (triton.cdiv(planes, 4), triton.cdiv(spatial, 512))
        triton_leaky_relu_scale[grid](
            conv_out, self.multiplier, h, planes, conv_out.shape[1], spatial, PLANES=4, BS=512
        )

        h2 = torch.empty_like(h)
        triton_leaky_relu[(triton.cdiv(h.numel(), 2048),)](h, h2, h.numel(), BS=2048)

        batch, channels, in_d, in_h, in_w = h2.shape
        out_d, out_h, out_w = in_d // 2, in_h // 2, in_w // 2
        out = torch.empty((batch, channels, out_d, out_h, out_w), device=h2.device, dtype=h2.dtype)
        triton_max_pool3d[(triton.cdiv(out.numel(), 1024),)](
            h2, out, out.numel(), in_d, in_h, in_w, out_d, out_h, out_w, POOL=2, BS=1024
        )
        return out


batch_size = 16
depth, height, width = 16, 32, 32
in_channels = 16
out_channels = 32
kernel_size = 3
stride = 2
padding = 1
output_padding = 1
multiplier_shape = (32, 1, 1, 1)


def get_inputs():
    return [torch.rand(batch_size, in_channels, depth, height, width)]


def get_init_inputs():
    return [in_channels, out_channels, kernel_size, stride, padding, output_padding, multiplier_shape]
