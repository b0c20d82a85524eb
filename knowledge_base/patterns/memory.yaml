version: 1
patterns:
  - id: coalesce-accesses
    topics: [memory]
    favoured_on: {}
    text: Let a program's lanes run along the unit stride. A program that walks a column uses one element of each cache line.
    source: derived
    inputs: [[5, 20]]
    example: |
      | @triton.jit
      | def sum_columns(x_ptr, out_ptr, M, N, BLOCK: tl.constexpr):
      -     column = tl.program_id(0)
      +     columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      |     total = tl.zeros([BLOCK], tl.float32)
      -     for start in range(0, M, BLOCK):
      -         rows = start + tl.arange(0, BLOCK)
      -         total += tl.load(x_ptr + rows * N + column, mask=rows < M, other=0.0)
      -     tl.store(out_ptr + column, tl.sum(total))
      +     for row in range(M):
      +         total += tl.load(x_ptr + row * N + columns, mask=columns < N, other=0.0)
      +     tl.store(out_ptr + columns, total, mask=columns < N)
      |
      | def run(x):
      |     M, N = x.shape
      |     out = x.new_empty(N)
      -     sum_columns[(N,)](x, out, M, N, BLOCK=16)
      +     sum_columns[(triton.cdiv(N, 16),)](x, out, M, N, BLOCK=16)
      |     return out

  - id: grouped-tile-order
    topics: [memory]
    favoured_on: {}
    text: >-
      Walk a product's tiles in groups of a few rows, so that the programs running together share operands in
      the L2 cache. Intel's benchmarks use groups of 4; 8 suits Hopper. The last group may be short.
    source: intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/gemm_benchmark.py
    inputs: [[90], [40]]
    example: |
      | @triton.jit
      | def outer(a_ptr, b_ptr, c_ptr, M, N, BLOCK: tl.constexpr, GROUP: tl.constexpr):
      |     tile, tiles_m, tiles_n = tl.program_id(0), tl.cdiv(M, BLOCK), tl.cdiv(N, BLOCK)
      -     tile_m, tile_n = tile // tiles_n, tile % tiles_n
      +     first_m = tile // (GROUP * tiles_n) * GROUP
      +     height = tl.minimum(tiles_m - first_m, GROUP)
      +     within = tile % (GROUP * tiles_n)
      +     tile_m, tile_n = first_m + within % height, within // height
      |     rows = tile_m * BLOCK + tl.arange(0, BLOCK)[:, None]
      |     columns = tile_n * BLOCK + tl.arange(0, BLOCK)[None, :]
      |     a = tl.load(a_ptr + rows, mask=rows < M, other=0.0)
      |     b = tl.load(b_ptr + columns, mask=columns < N, other=0.0)
      |     tl.store(c_ptr + rows * N + columns, a * b, mask=(rows < M) & (columns < N))
      |
      | def run(a, b):
      |     M, N = len(a), len(b)
      |     c = a.new_empty(M, N)
      |     outer[(triton.cdiv(M, 16) * triton.cdiv(N, 16),)](a, b, c, M, N, BLOCK=16, GROUP=4)
      |     return c

  - id: wide-offsets
    topics: [memory]
    text: For a tensor that may pass 2^31 elements, widen the row index once, and leave the offsets within a row at 32 bits.
    source: https://github.com/fla-org/flash-linear-attention/pull/1082
    inputs: [[3, 20]]
    example: |
      | @triton.jit
      | def sum_rows(x_ptr, out_ptr, N, BLOCK: tl.constexpr):
      -     row = tl.program_id(0)
      +     row = tl.program_id(0).to(tl.int64)
      |     columns = tl.arange(0, BLOCK)
      |     tl.store(out_ptr + row, tl.sum(tl.load(x_ptr + row * N + columns, mask=columns < N, other=0.0)))
      |
      | def run(x):
      |     M, N = x.shape
      |     out = x.new_empty(M)
      |     sum_rows[(M,)](x, out, N, BLOCK=triton.next_power_of_2(N))
      |     return out

  - id: masks-instead-of-modulo
    topics: [memory]
    devices: {vendor: xpu, has: [block_io]}
    text: >-
      Plain pointers get 2D block loads only if a tile's rows are provably contiguous, and wrapping an index
      with a modulo defeats that proof (derived). Mask instead.
    source: intel/intel-xpu-backend-for-triton, third_party/intel/lib/TritonIntelGPUTransforms/MaterializeBlockPointer.cpp
    inputs: [[16, 16], [16, 40]]
    example: |
      | @triton.jit
      | def product(a_ptr, b_ptr, c_ptr, N, BLOCK: tl.constexpr):
      |     rows = tl.arange(0, BLOCK)[:, None]
      |     a = tl.load(a_ptr + rows * BLOCK + tl.arange(0, BLOCK)[None, :])
      |     columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
      -     b = tl.load(b_ptr + rows * N + columns % N)
      +     b = tl.load(b_ptr + rows * N + columns, mask=columns < N, other=0.0)
      |     tl.store(c_ptr + rows * N + columns, tl.dot(a, b), mask=columns < N)
      |
      | def run(a, b):
      |     c = torch.empty_like(b)
      |     product[(triton.cdiv(b.shape[1], len(a)),)](a, b, c, b.shape[1], BLOCK=len(a))
      |     return c

  - id: channels-last
    topics: [memory]
    text: >-
      A convolution is a product whose K runs over taps and input channels, so it reads dense tiles only when
      channels are innermost. Convert once, keep that layout between launches, and restore it at the output.
    source: measured on an H100 with Triton 3.6
    inputs: [[2, 8, 6, 7], [4, 8, 3, 3]]
    example: |
      | def run(x, weight):
      +     x = x.contiguous(memory_format=torch.channels_last)
      +     weight = weight.contiguous(memory_format=torch.channels_last)
      |     return torch.conv2d(x, weight).contiguous()
