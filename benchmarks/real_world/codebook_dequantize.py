"""Expands 4-bit codes, two to a byte, through a table of 16 values and one scale a block."""

import torch
import triton
import triton.language as tl


@triton.jit
def dequantize_kernel(
    codes_ptr, table_ptr, absmax_ptr, out_ptr, n_bytes, QUANT_BLOCK: tl.constexpr, TILE: tl.constexpr
):
    offsets = tl.program_id(axis=0) * TILE + tl.arange(0, TILE)
    mask = offsets < n_bytes
    codes = tl.load(codes_ptr + offsets, mask=mask, eviction_policy="evict_first").to(tl.int32)
    absmax = tl.load(absmax_ptr + offsets // (QUANT_BLOCK // 2), mask=mask, eviction_policy="evict_last")
    high = tl.load(table_ptr + (codes >> 4)) * absmax
    low = tl.load(table_ptr + (codes & 0xF)) * absmax
    out_offsets = tl.program_id(axis=0) * TILE * 2 + tl.arange(0, TILE * 2)
    tl.store(out_ptr + out_offsets, tl.interleave(high, low), mask=out_offsets < n_bytes * 2)


def dequantize(codes, table, absmax, shape, block_size=64, dtype=torch.float16):
    if codes.device.type != "cuda":
        raise ValueError(f"expected a CUDA tensor, got one on {codes.device}")
    out = torch.empty(shape, dtype=dtype, device=codes.device)
    TILE = 256
    dequantize_kernel[(triton.cdiv(codes.numel(), TILE),)](
        codes, table, absmax, out, codes.numel(), block_size, TILE
    )
    return out


if __name__ == "__main__":
    device = torch.device("cuda")
    table = torch.special.ndtri(torch.linspace(0.03, 0.97, 16, device=device))
    table /= table.abs().max()
    for rows, cols in [(13, 50), (4096, 4096)]:
        codes = torch.randint(0, 256, (rows * cols // 2,), dtype=torch.uint8, device=device)
        absmax = torch.rand(triton.cdiv(rows * cols, 64), device=device)
        weight = dequantize(codes, table, absmax, (rows, cols))
        print(weight.shape, weight.float().std().item())
