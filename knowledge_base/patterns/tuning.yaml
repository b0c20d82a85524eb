version: 1
patterns:
  - id: accumulate-in-dot
    topics: [matrix-units]
    favoured_on: {}
    text: Pass the accumulator to tl.dot, so that the matrix instruction adds into it directly.
    source: intel/intel-xpu-backend-for-triton, .github/README.md
    inputs: [[16, 40], [16, 40]]
    example: |
      | @triton.jit
      | def linear(x_ptr, w_ptr, out_ptr, K, BLOCK: tl.constexpr):
      |     rows, lanes = tl.arange(0, BLOCK)[:, None], tl.arange(0, BLOCK)[None, :]
      |     acc = tl.zeros([BLOCK, BLOCK], tl.float32)
      |     for k in range(0, K, BLOCK):
      |         x = tl.load(x_ptr + rows * K + k + lanes, mask=k + lanes < K, other=0.0)
      |         w = tl.load(w_ptr + rows * K + k + lanes, mask=k + lanes < K, other=0.0)
      -         acc += tl.dot(x, w.T)
      +         acc = tl.dot(x, w.T, acc)
      |     tl.store(out_ptr + rows * BLOCK + lanes, acc)
      |
      | def run(x, w):
      |     size, K = x.shape
      |     out = x.new_empty(size, size)
      |     linear[(1,)](x, w, out, K, BLOCK=size)
      |     return out

  - id: many-warps-large-registers
    topics: [matrix-units]
    devices: {vendor: xpu, has: [matrix_units]}
    favoured_on: {}
    text: >-
      A DPAS warp has 16 lanes, so CUDA's 4 or 8 warps are too few. Intel's 16-bit products use tiles of
      256x256x32 or 256x128x32 with 32 warps, grf_mode='256' and 2 or 3 stages, and 8x512x64 for a thin M. Its
      attention uses 128 or 256 by 32 or 64, with 8 to 32 warps.
    source: intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/gemm_benchmark.py and flash_attention_benchmark.py
    inputs: [[128, 128], [128, 128]]
    example: |
      | @triton.jit
      | def tile_product(a_ptr, b_ptr, c_ptr, SIZE: tl.constexpr):
      |     tile = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
      |     tl.store(c_ptr + tile, tl.dot(tl.load(a_ptr + tile), tl.load(b_ptr + tile)))
      |
      | def run(a, b):
      |     c = torch.empty_like(a)
      -     options = {"num_warps": 4}
      +     options = {"num_warps": 32, "grf_mode": "256"} if a.is_xpu else {"num_warps": 4}
      |     tile_product[(1,)](a, b, c, SIZE=len(a), **options)
      |     return c

  - id: wide-tiles-deep-stages
    topics: [matrix-units]
    devices: {families: [hopper]}
    favoured_on: {}
    text: >-
      Large 16-bit products do best with 128x256x64 tiles, 8 warps and 3 or 4 stages. With a short K and an
      epilogue use 128x128x64, 4 warps and 3 stages; with an M of 128, 128x128x128, 8 warps and 3 stages.
    source: measured on an H100 with Triton 3.6
    inputs: [[128, 150], [128, 150]]
    dtype: float16
    example: |
      | @triton.jit
      | def linear(x_ptr, w_ptr, out_ptr, K, SIZE: tl.constexpr, BLOCK_K: tl.constexpr):
      |     rows, ks = tl.arange(0, SIZE)[:, None], tl.arange(0, BLOCK_K)[None, :]
      |     acc = tl.zeros([SIZE, SIZE], tl.float32)
      |     for k in range(0, K, BLOCK_K):
      |         x = tl.load(x_ptr + rows * K + k + ks, mask=k + ks < K, other=0.0)
      |         w = tl.load(w_ptr + rows * K + k + ks, mask=k + ks < K, other=0.0)
      |         acc = tl.dot(x, w.T, acc)
      |     tl.store(out_ptr + rows * SIZE + tl.arange(0, SIZE)[None, :], acc)
      |
      | def run(x, w):
      |     size, K = x.shape
      |     out = x.new_empty(size, size)
      -     linear[(1,)](x, w, out, K, SIZE=size, BLOCK_K=16, num_warps=4, num_stages=1)
      +     linear[(1,)](x, w, out, K, SIZE=size, BLOCK_K=128, num_warps=8, num_stages=3)
      |     return out

  - id: warps-follow-the-row
    topics: [launch]
    favoured_on: {}
    text: >-
      Where a block holds a whole row, let the warps grow with it, for 8 to 16 elements a lane. A fixed count
      spills on long rows and idles on short ones.
    source: derived from intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/fused_softmax.py
    inputs: [[3, 70]]
    example: |
      | @triton.jit
      | def sum_rows(x_ptr, out_ptr, N, BLOCK: tl.constexpr):
      |     row, columns = tl.program_id(0), tl.arange(0, BLOCK)
      |     tl.store(out_ptr + row, tl.sum(tl.load(x_ptr + row * N + columns, columns < N, 0.0)))
      |
      | def run(x):
      |     M, N = x.shape
      |     out = x.new_empty(M)
      |     block = triton.next_power_of_2(N)
      -     sum_rows[(M,)](x, out, N, BLOCK=block)
      +     sum_rows[(M,)](x, out, N, BLOCK=block, num_warps=min(max(block // 256, 1), 32))
      |     return out

  - id: several-rows-a-program
    topics: [launch]
    favoured_on: {}
    text: Short rows leave most of a program's lanes idle, so give it several. Round the grid up and mask the rows.
    source: intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/fused_softmax.py
    inputs: [[11, 20]]
    example: |
      | @triton.jit
      | def sum_rows(x_ptr, out_ptr, M, N, ROWS: tl.constexpr, BLOCK: tl.constexpr):
      |     rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
      |     columns = tl.arange(0, BLOCK)[None, :]
      |     x = tl.load(x_ptr + rows[:, None] * N + columns, (rows[:, None] < M) & (columns < N), 0.0)
      |     tl.store(out_ptr + rows, tl.sum(x, axis=1), mask=rows < M)
      |
      | def run(x):
      |     M, N = x.shape
      |     out = x.new_empty(M)
      |     block = triton.next_power_of_2(N)
      -     sum_rows[(M,)](x, out, M, N, ROWS=1, BLOCK=block)
      +     rows = max(1024 // block, 1)
      +     sum_rows[(triton.cdiv(M, rows),)](x, out, M, N, ROWS=rows, BLOCK=block)
      |     return out

  - id: autotune-tiles
    topics: [autotune]
    text: >-
      Let the autotuner choose among a few configs, and compute the grid from its choice. The interpreter
      cannot time them, so it gets one.
    source: triton-lang/triton, python/triton/runtime/autotuner.py
    inputs: [[1500]]
    example: |
      + import os
      +
      + CONFIGS = [triton.Config({"BLOCK": 1024}, num_warps=4), triton.Config({"BLOCK": 4096}, num_warps=8)]
      +
      + @triton.autotune(CONFIGS[:1] if os.environ.get("TRITON_INTERPRET") == "1" else CONFIGS, key=["n"])
      | @triton.jit
      | def squash(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
      |     index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      |     tl.store(out_ptr + index, tl.sigmoid(tl.load(x_ptr + index, index < n, 0.0)), index < n)
      |
      | def run(x):
      |     out, n = torch.empty_like(x), x.numel()
      -     squash[(triton.cdiv(n, 256),)](x, out, n, BLOCK=256)
      +     squash[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, out, n)
      |     return out
