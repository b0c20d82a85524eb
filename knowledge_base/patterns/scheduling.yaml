version: 1
patterns:
  - id: persistent-tile-loop
    topics: [scheduling]
    favoured_on: {families: [hopper]}
    text: >-
      Launch one program a core and loop over tiles, so that a tile's epilogue overlaps the next one's loads.
      On Hopper this pays only together with descriptors and flatten=True, and a 128x128 tile with 4 warps
      wants two programs a core. On Intel GPUs it is unmeasured; count Xe cores there, not vector engines.
    source: measured on an H100 with Triton 3.6
    inputs: [[300]]
    example: |
      | @triton.jit
      | def squash(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
      -     index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      -     tl.store(out_ptr + index, tl.sigmoid(tl.load(x_ptr + index, index < n, 0.0)), index < n)
      +     for tile in tl.range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0), flatten=True):
      +         index = tile * BLOCK + tl.arange(0, BLOCK)
      +         tl.store(out_ptr + index, tl.sigmoid(tl.load(x_ptr + index, index < n, 0.0)), index < n)
      |
      + def core_count(device):
      +     if device.type == "xpu":
      +         return torch.xpu.get_device_properties(device).gpu_subslice_count
      +     if device.type == "cuda":
      +         return torch.cuda.get_device_properties(device).multi_processor_count
      +     return 4
      +
      | def run(x):
      |     out = torch.empty_like(x)
      |     programs = triton.cdiv(x.numel(), 32)
      +     programs = min(programs, core_count(x.device))
      |     squash[(programs,)](x, out, x.numel(), BLOCK=32)
      |     return out

  - id: split-k
    topics: [scheduling]
    text: >-
      When even small tiles leave cores idle and K is long, share K among several programs. Each stores an
      fp32 partial result, and a second step adds them, which unlike atomics is repeatable.
    source: intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/gemm_splitk_benchmark.py
    inputs: [[16, 150], [16, 150]]
    example: |
      | @triton.jit
      | def thin_linear(x_ptr, w_ptr, out_ptr, K, BLOCK: tl.constexpr):
      |     rows, lanes = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
      |     acc = tl.zeros([BLOCK, BLOCK], tl.float32)
      -     for k in range(0, K, BLOCK):
      +     out_ptr += tl.program_id(0) * BLOCK * BLOCK
      +     for k in range(tl.program_id(0) * BLOCK, K, tl.num_programs(0) * BLOCK):
      |         x = tl.load(x_ptr + rows * K + k + lanes, mask=k + lanes < K, other=0.0)
      |         w = tl.load(w_ptr + rows * K + k + lanes, mask=k + lanes < K, other=0.0)
      |         acc = tl.dot(x, w.T, acc)
      |     tl.store(out_ptr + rows * BLOCK + lanes, acc)
      |
      | def run(x, w):
      |     size, K = x.shape
      -     out = x.new_empty(size, size)
      -     thin_linear[(1,)](x, w, out, K, BLOCK=size)
      -     return out
      +     partial = x.new_empty(4, size, size, dtype=torch.float32)
      +     thin_linear[(4,)](x, w, partial, K, BLOCK=size)
      +     return partial.sum(dim=0).to(x.dtype)
