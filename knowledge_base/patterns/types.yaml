version: 1
patterns:
  - id: narrow-dot-operands
    topics: [types]
    favoured_on: {}
    text: >-
      Give tl.dot 16-bit operands as they were loaded. Their products are exact in its fp32 accumulator, so
      widening first gains no accuracy, and halves the matrix units' rate at best.
    source: intel/intel-xpu-backend-for-triton, third_party/intel/include/Analysis/DPAS.tpp
    inputs: [[32, 32], [32, 32]]
    dtype: float16
    example: |
      | @triton.jit
      | def tile_product(a_ptr, b_ptr, c_ptr, SIZE: tl.constexpr):
      |     tile = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
      |     a, b = tl.load(a_ptr + tile), tl.load(b_ptr + tile)
      -     c = tl.dot(a.to(tl.float32), b.to(tl.float32))
      +     c = tl.dot(a, b)
      |     tl.store(c_ptr + tile, c)
      |
      | def run(a, b):
      |     c = torch.empty_like(a)
      |     tile_product[(1,)](a, b, c, SIZE=a.shape[0])
      |     return c

  - id: fp32-accumulators
    topics: [types]
    favoured_on: {}
    text: Accumulate in fp32 and round once, at the store. A 16-bit running sum drifts, and can overflow.
    source: derived
    inputs: [[3, 70]]
    dtype: float16
    example: |
      | @triton.jit
      | def sum_squares(x_ptr, out_ptr, N, BLOCK: tl.constexpr):
      |     row = tl.program_id(0)
      -     total = tl.zeros([BLOCK], tl.float16)
      +     total = tl.zeros([BLOCK], tl.float32)
      |     for start in range(0, N, BLOCK):
      |         columns = start + tl.arange(0, BLOCK)
      |         x = tl.load(x_ptr + row * N + columns, mask=columns < N, other=0.0).to(total.dtype)
      |         total += x * x
      |     tl.store(out_ptr + row, tl.sum(total))
      |
      | def run(x):
      |     out = x.new_empty(x.shape[0])
      |     sum_squares[(x.shape[0],)](x, out, x.shape[1], BLOCK=32)
      |     return out

  - id: narrow-intermediates
    topics: [types]
    text: >-
      A large buffer between two launches can take the inputs' 16-bit type, which halves its traffic, if the
      reference rounds there too. Keep partial sums and statistics in fp32.
    source: derived
    inputs: [[70]]
    dtype: float16
    example: |
      | @triton.jit
      | def squash(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
      |     index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      |     x = tl.load(x_ptr + index, mask=index < n, other=0.0).to(tl.float32)
      |     tl.store(out_ptr + index, tl.sigmoid(x), mask=index < n)
      |
      | def run(x):
      -     between = torch.empty_like(x, dtype=torch.float32)
      +     between = torch.empty_like(x)
      |     out = torch.empty_like(x)
      |     grid = (triton.cdiv(x.numel(), 32),)
      |     squash[grid](x, between, x.numel(), BLOCK=32)
      |     squash[grid](between, out, x.numel(), BLOCK=32)
      |     return out

  - id: cheap-erf-for-16-bit-outputs
    topics: [types]
    devices: {families: [hopper]}
    text: >-
      tl.erf is costly in the epilogue of a product with a short K. For a 16-bit output, one exponential of a
      fitted polynomial gives the same GELU to within 0.00001.
    source: the cost was measured on an H100 with Triton 3.6; the polynomial is a least-squares fit
    inputs: [[500]]
    dtype: float16
    example: |
      | @triton.jit
      | def gelu(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
      |     index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      |     x = tl.load(x_ptr + index, mask=index < n, other=0.0).to(tl.float32)
      -     y = 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))
      +     a = tl.abs(x)
      +     tail = tl.exp2(-1.00003 + a * (-1.150716 + a * (-0.4603497 + a * (-0.05137085 + a * (0.006867467 - 0.0004391514 * a)))))
      +     y = x * tl.where(x < 0, tail, 1 - tail)
      |     tl.store(out_ptr + index, y, mask=index < n)
      |
      | def run(x):
      |     out = torch.empty_like(x)
      |     gelu[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)
      |     return out
