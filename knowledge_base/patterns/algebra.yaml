version: 1
patterns:
  - id: push-reductions
    topics: [algebra]
    favoured_on: {}
    text: >-
      A sum, mean or average pool of a linear operator's output can be taken of its weights or its input
      instead. A product summed over its columns becomes a matrix-vector product.
    source: derived from linearity
    inputs: [[9, 20], [13, 20], [13]]
    example: |
      | def run(x, weight, bias):
      -     return (x @ weight.T + bias).sum(dim=1)
      +     return x @ weight.sum(dim=0) + bias.sum()

  - id: fold-scales
    topics: [algebra]
    favoured_on: {}
    text: >-
      Scales and shifts by channel after a linear operator, an evaluation-mode batch norm among them, fold
      into its weights and bias. With 16-bit weights, fold them into one fp32 multiply-add in the epilogue
      if rounding the scaled weights would lose accuracy.
    source: derived from linearity
    inputs: [[9, 20], [13, 20], [13], [13], [13]]
    example: |
      | def run(x, weight, bias, scale, shift):
      -     return (x @ weight.T + bias) * scale + shift
      +     return x @ (weight * scale[:, None]).T + (bias * scale + shift)

  - id: pool-before-monotone
    topics: [algebra]
    favoured_on: {}
    text: >-
      A maximum or minimum commutes with a non-decreasing function such as ReLU, tanh, sigmoid or a clamp,
      so pool first and apply the function to fewer values.
    source: derived from monotonicity
    inputs: [[2, 3, 7, 9]]
    example: |
      | def run(x):
      -     return torch.max_pool2d(torch.tanh(x), 2)
      +     return torch.tanh(torch.max_pool2d(x, 2))

  - id: push-through-convolutions
    topics: [algebra]
    favoured_on: {}
    text: >-
      A convolution's mean over whole axes needs only, for each tap, the sum of the inputs that the tap meets;
      padding decides which those are. An average pool after a convolution is one strided convolution whose
      larger kernel is the average of shifted copies of the old one.
    source: derived from linearity
    inputs: [[2, 3, 7, 9], [3, 5, 3, 3]]
    example: |
      | def run(x, weight):
      -     return torch.conv_transpose2d(x, weight).sum(dim=(2, 3))
      +     return x.sum(dim=(2, 3)) @ weight.sum(dim=(2, 3))

  - id: average-before-norms
    topics: [algebra]
    favoured_on: {}
    text: >-
      A norm is affine wherever its statistics are constant, so the mean of its result is the normalised mean
      of its input. Gather that mean with the statistics, and no pass is needed to normalise.
    source: derived from linearity
    inputs: [[2, 3, 9]]
    example: |
      | def run(x):
      |     variance, mean = torch.var_mean(x, dim=(1, 2), keepdim=True)
      -     return ((x - mean) * variance.rsqrt()).mean(dim=2, keepdim=True)
      +     return (x.mean(dim=2, keepdim=True) - mean) * variance.rsqrt()

  - id: merge-pools
    topics: [algebra]
    favoured_on: {}
    text: >-
      Two max pools in a row, or two average pools, whose strides equal their sizes and which have no
      padding, are one pool whose size is the product of theirs.
    source: derived from associativity
    inputs: [[2, 3, 13, 19]]
    example: |
      | def run(x):
      -     return torch.max_pool2d(torch.max_pool2d(x, 2), 3)
      +     return torch.max_pool2d(x, 6)

  - id: hoist-invariants
    topics: [algebra]
    favoured_on: {}
    text: >-
      Load and compute what a loop does not change before the loop. The compiler often cannot move a load
      itself, since a store in the loop might alias it.
    source: derived
    inputs: [[3, 70], [3]]
    example: |
      | @triton.jit
      | def scale_rows(x_ptr, log_scale_ptr, out_ptr, N, BLOCK: tl.constexpr):
      |     row = tl.program_id(0)
      +     scale = tl.exp(tl.load(log_scale_ptr + row))
      |     for start in range(0, N, BLOCK):
      -         scale = tl.exp(tl.load(log_scale_ptr + row))
      |         columns = start + tl.arange(0, BLOCK)
      |         x = tl.load(x_ptr + row * N + columns, mask=columns < N, other=0.0)
      |         tl.store(out_ptr + row * N + columns, x * scale, mask=columns < N)
      |
      | def run(x, log_scale):
      |     out = torch.empty_like(x)
      |     scale_rows[(x.shape[0],)](x, log_scale, out, x.shape[1], BLOCK=32)
      |     return out

  - id: share-repeated-work
    topics: [algebra]
    favoured_on: {}
    text: Compute a repeated term once, and give products that share an operand a single product.
    source: derived from distributivity
    inputs: [[9, 20], [20, 13], [20, 13]]
    example: |
      | def run(x, first, second):
      -     return x @ first + x @ second
      +     return x @ (first + second)

  - id: online-softmax
    topics: [algebra]
    favoured_on: {}
    text: >-
      Find a long row's maximum and its sum of exponentials in one pass, by rescaling the sum whenever the
      maximum grows. Guard against a maximum that is still -inf, which would give NaN.
    source: derived from exp(x - new) = exp(x - old) * exp(old - new)
    inputs: [[3, 70]]
    example: |
      | @triton.jit
      | def logsumexp(x_ptr, out_ptr, N, BLOCK: tl.constexpr):
      |     row_ptr = x_ptr + tl.program_id(0) * N
      |     peak, total = -float("inf"), 0.0
      -     for start in range(0, N, BLOCK):
      -         columns = start + tl.arange(0, BLOCK)
      -         x = tl.load(row_ptr + columns, mask=columns < N, other=-float("inf"))
      -         peak = tl.maximum(peak, tl.max(x))
      |     for start in range(0, N, BLOCK):
      |         columns = start + tl.arange(0, BLOCK)
      |         x = tl.load(row_ptr + columns, mask=columns < N, other=-float("inf"))
      -         total += tl.sum(tl.exp(x - peak))
      +         higher = tl.maximum(peak, tl.max(x))
      +         shift = tl.where(higher == -float("inf"), 0.0, higher)
      +         total = total * tl.exp(peak - shift) + tl.sum(tl.exp(x - shift))
      +         peak = higher
      |     tl.store(out_ptr + tl.program_id(0), peak + tl.log(total))
      |
      | def run(x):
      |     out = x.new_empty(x.shape[0])
      |     logsumexp[(x.shape[0],)](x, out, x.shape[1], BLOCK=32)
      |     return out
