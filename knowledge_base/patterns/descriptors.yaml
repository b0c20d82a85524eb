version: 1
patterns:
  - id: tensor-descriptors
    topics: [descriptors]
    devices: {has: [block_io]}
    favoured_on: {}
    text: >-
      Load dot operands through tensor descriptors, made once outside any loop. They become 2D block loads on
      Intel GPUs, where Intel expects over twice the speed, and TMA on Hopper, where stores gain nothing from
      them. Elementwise and reduction kernels can get slower.
    source: >-
      intel/intel-xpu-backend-for-triton, .github/README.md;
      https://github.com/intel/intel-xpu-backend-for-triton/issues/6003; measured on an H100 with Triton 3.6
    inputs: [[40, 72], [24, 72]]
    dtype: float16
    example: |
      | @triton.jit
      - def linear(x_ptr, w_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr):
      + def linear(x_ptr, w_ptr, out_ptr, M, N, K, BLOCK: tl.constexpr, DESCRIBED: tl.constexpr):
      |     row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
      |     rows, columns = row + tl.arange(0, BLOCK), column + tl.arange(0, BLOCK)
      |     acc = tl.zeros([BLOCK, BLOCK], tl.float32)
      +     if DESCRIBED:
      +         x_tiles = tl.make_tensor_descriptor(x_ptr, [M, K], [K, 1], [BLOCK, BLOCK])
      +         w_tiles = tl.make_tensor_descriptor(w_ptr, [N, K], [K, 1], [BLOCK, BLOCK])
      |     for k in range(0, K, BLOCK):
      -         ks = k + tl.arange(0, BLOCK)[None, :]
      -         x = tl.load(x_ptr + rows[:, None] * K + ks, (rows[:, None] < M) & (ks < K), 0.0)
      -         w = tl.load(w_ptr + columns[:, None] * K + ks, (columns[:, None] < N) & (ks < K), 0.0)
      +         if DESCRIBED:
      +             x, w = x_tiles.load([row, k]), w_tiles.load([column, k])
      +         else:
      +             ks = k + tl.arange(0, BLOCK)[None, :]
      +             x = tl.load(x_ptr + rows[:, None] * K + ks, (rows[:, None] < M) & (ks < K), 0.0)
      +             w = tl.load(w_ptr + columns[:, None] * K + ks, (columns[:, None] < N) & (ks < K), 0.0)
      |         acc = tl.dot(x, w.T, acc)
      |     inside = (rows[:, None] < M) & (columns[None, :] < N)
      |     tl.store(out_ptr + rows[:, None] * N + columns[None, :], acc, mask=inside)
      |
      | def run(x, w):
      |     (M, K), N = x.shape, len(w)
      |     out = x.new_empty(M, N)
      |     grid = (triton.cdiv(M, 32), triton.cdiv(N, 32))
      -     linear[grid](x, w, out, M, N, K, BLOCK=32)
      +     pitch = K * x.element_size()
      +     fits = pitch >= 64 and pitch % 16 == 0 and x.data_ptr() % 16 == 0 and w.data_ptr() % 16 == 0
      +     triton.set_allocator(lambda size, align, stream: x.new_empty(size, dtype=torch.int8))
      +     linear[grid](x, w, out, M, N, K, BLOCK=32, DESCRIBED=fits)
      |     return out
