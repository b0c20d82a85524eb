"""Whole-tensor operators in two passes: programs work on blocks, and a second pass joins the blocks."""

import math

import torch
import triton
import triton.language as tl


@triton.jit
def scan_blocks_kernel(inp, out, block_sums, n, BLOCK_SIZE: tl.constexpr):
    pid = tl.program_id(0)
    offset = pid * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    values = tl.load(inp + offset, mask=offset < n, other=0).to(tl.float32)
    tl.store(out + offset, tl.cumsum(values, axis=0), mask=offset < n)
    tl.store(block_sums + pid, tl.sum(values))


@triton.jit
def add_bases_kernel(out, scanned_sums, n, BLOCK_SIZE: tl.constexpr):
    pid = tl.program_id(0)
    offset = pid * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    if pid > 0:
        base = tl.load(scanned_sums + pid - 1)
        tl.store(out + offset, tl.load(out + offset, mask=offset < n) + base, mask=offset < n)


def cumsum(inp):
    n = inp.numel()
    BLOCK_SIZE = 1024
    blocks = math.ceil(n / BLOCK_SIZE)
    out = torch.empty(n, dtype=torch.float32, device=inp.device)
    block_sums = torch.empty(blocks, dtype=torch.float32, device=inp.device)
    with torch.cuda.device(inp.device):
        scan_blocks_kernel[(blocks,)](inp, out, block_sums, n, BLOCK_SIZE)
        if blocks > 1:
            add_bases_kernel[(blocks,)](out, cumsum(block_sums), n, BLOCK_SIZE)
    return out


@triton.jit
def argmax_blocks_kernel(inp, mid_value, mid_index, n, BLOCK_SIZE: tl.constexpr):
    pid = tl.program_id(0)
    offset = pid * BLOCK_SIZE + tl.arange(0, BLOCK_SIZE)
    values = tl.load(inp + offset, mask=offset < n, other=-float("inf"))
    best, where = tl.max(values, axis=0, return_indices=True)
    tl.store(mid_value + pid, best)
    tl.store(mid_index + pid, pid * BLOCK_SIZE + where)


@triton.jit
def argmax_join_kernel(mid_value, mid_index, out, mid_size, BLOCK_MID: tl.constexpr):
    offset = tl.arange(0, BLOCK_MID)
    values = tl.load(mid_value + offset, mask=offset < mid_size, other=-float("inf"))
    tl.store(out, tl.load(mid_index + tl.argmax(values, axis=0)))


def argmax(inp):
    n = inp.numel()
    block_size = triton.next_power_of_2(math.ceil(math.sqrt(n)))
    mid_size = triton.cdiv(n, block_size)
    mid_value = torch.empty((mid_size,), dtype=inp.dtype, device=inp.device)
    mid_index = torch.empty((mid_size,), dtype=torch.int64, device=inp.device)
    out = torch.empty([], dtype=torch.int64, device=inp.device)
    with torch.cuda.device(inp.device):
        argmax_blocks_kernel[(mid_size, 1, 1)](inp, mid_value, mid_index, n, block_size)
        argmax_join_kernel[(1, 1, 1)](mid_value, mid_index, out, mid_size, triton.next_power_of_2(mid_size))
    return out


def test_two_pass_operators():
    results = {}
    for n in (1, 2500, 2**23):
        x = torch.randn(n, device="cuda")
        results[f"cumsum_{n}"] = cumsum(x)
        results[f"argmax_{n}"] = argmax(x)
    return results


results = test_two_pass_operators()
