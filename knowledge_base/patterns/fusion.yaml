version: 1
patterns:
  - id: fuse-epilogue
    topics: [fusion]
    favoured_on: {}
    text: >-
      Apply an elementwise consumer to the producer's tile before the store. That saves a launch, and a
      write and a read of the whole tensor.
    source: derived
    inputs: [[32, 32], [32, 32], [32]]
    example: |
      | @triton.jit
      - def linear(a_ptr, b_ptr, c_ptr, SIZE: tl.constexpr):
      + def linear(a_ptr, b_ptr, bias_ptr, c_ptr, SIZE: tl.constexpr):
      |     columns = tl.arange(0, SIZE)[None, :]
      |     tile = tl.arange(0, SIZE)[:, None] * SIZE + columns
      |     acc = tl.dot(tl.load(a_ptr + tile), tl.load(b_ptr + tile))
      +     acc = tl.sigmoid(acc + tl.load(bias_ptr + columns))
      |     tl.store(c_ptr + tile, acc)
      |
      | def run(a, b, bias):
      |     c = torch.empty_like(a)
      -     linear[(1,)](a, b, c, SIZE=a.shape[0])
      -     c = torch.sigmoid(c + bias)
      +     linear[(1,)](a, b, bias, c, SIZE=a.shape[0])
      |     return c

  - id: convolve-in-triton
    topics: [fusion]
    favoured_on: {families: [hopper]}
    text: >-
      A library's convolution writes its whole result, and the next kernel reads it back. Written as a product
      in Triton, it takes what follows as its epilogue. On Hopper that beats the library in most chains; on
      Intel GPUs it is unmeasured.
    source: measured on an H100 with Triton 3.6
    inputs: [[1, 16, 4, 4], [16, 16, 1, 1]]
    example: |
      + @triton.jit
      + def convolve(x_ptr, weight_ptr, out_ptr, SIZE: tl.constexpr):
      +     tile = tl.arange(0, SIZE)[:, None] * SIZE + tl.arange(0, SIZE)[None, :]
      +     acc = tl.dot(tl.load(weight_ptr + tile), tl.load(x_ptr + tile))
      +     tl.store(out_ptr + tile, tl.maximum(acc, 0))
      +
      | def run(x, weight):
      -     return torch.relu(torch.conv2d(x, weight))
      +     out = torch.empty_like(x)
      +     convolve[(1,)](x, weight, out, SIZE=x.shape[1])
      +     return out

  - id: reduce-in-epilogue
    topics: [fusion]
    favoured_on: {}
    text: >-
      When a reduction, a pool or a norm's statistics follow, reduce each tile before storing it. If a row
      spans several tiles, store one partial result for each, and finish on that far smaller tensor.
    source: derived
    inputs: [[3, 70]]
    example: |
      | @triton.jit
      | def produce(x_ptr, out_ptr, N, BLOCK: tl.constexpr):
      |     tile, row = tl.program_id(0), tl.program_id(1)
      |     columns = tile * BLOCK + tl.arange(0, BLOCK)
      |     y = tl.sigmoid(tl.load(x_ptr + row * N + columns, mask=columns < N, other=0.0))
      -     tl.store(out_ptr + row * N + columns, y, mask=columns < N)
      +     tl.store(out_ptr + row * tl.num_programs(0) + tile, tl.sum(tl.where(columns < N, y, 0.0)))
      |
      | def run(x):
      |     M, N = x.shape
      |     tiles = triton.cdiv(N, 32)
      -     out = x.new_empty(M, N)
      +     out = x.new_empty(M, tiles)
      |     produce[(tiles, M)](x, out, N, BLOCK=32)
      |     return out.sum(dim=1)

  - id: keep-row-in-registers
    topics: [fusion]
    text: >-
      If a row fits in one block, a norm or softmax can load it once, and take its statistics and its result
      from the same registers. Keep a looping kernel for longer rows.
    source: derived
    inputs: [[3, 70]]
    example: |
      | @triton.jit
      - def rms_norm(x_ptr, mean_square_ptr, out_ptr, N, BLOCK: tl.constexpr):
      + def rms_norm(x_ptr, out_ptr, N, BLOCK: tl.constexpr):
      |     row, columns = tl.program_id(0), tl.arange(0, BLOCK)
      |     x = tl.load(x_ptr + row * N + columns, mask=columns < N, other=0.0)
      -     mean_square = tl.load(mean_square_ptr + row)
      +     mean_square = tl.sum(x * x) / N
      |     tl.store(out_ptr + row * N + columns, x * tl.rsqrt(mean_square + 1e-5), mask=columns < N)
      |
      | def run(x):
      |     M, N = x.shape
      |     out = torch.empty_like(x)
      -     rms_norm[(M,)](x, x.square().mean(dim=1), out, N, BLOCK=triton.next_power_of_2(N))
      +     rms_norm[(M,)](x, out, N, BLOCK=triton.next_power_of_2(N))
      |     return out
