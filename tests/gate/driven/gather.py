import torch
import triton
import triton.language as tl


@triton.jit
def gather_kernel(table_ptr, index_ptr, out_ptr, stride, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    index = tl.load(index_ptr + places, places < n, 0)
    tl.store(out_ptr + places, tl.load(table_ptr + index * stride), places < n)


def gather(table, index, *, out, block=4):
    gather_kernel[(triton.cdiv(len(index), block),)](table, index, out, table.stride(0), len(index), block)


if __name__ == "__main__":
    table = torch.randn(5, 3, device="cuda")[:, 1]
    for n in (6, 6, 40_000):
        index, out = torch.randint(0, 5, (n,), device="cuda"), torch.empty(n, device="cuda")
        gather(table, index, out=out)
        assert out.equal(table[index])
