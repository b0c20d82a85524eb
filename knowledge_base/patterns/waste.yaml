version: 1
patterns:
  - id: drop-dead-launches
    topics: [waste]
    favoured_on: {}
    text: Remove a launch, and its buffer, when nothing returns or reads what it writes.
    source: derived
    inputs: [[70]]
    example: |
      | @triton.jit
      | def scale(x_ptr, out_ptr, factor, n, BLOCK: tl.constexpr):
      |     index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      |     x = tl.load(x_ptr + index, mask=index < n, other=0.0)
      |     tl.store(out_ptr + index, x * factor, mask=index < n)
      |
      | def run(x):
      |     grid = (triton.cdiv(x.numel(), 32),)
      -     saved = torch.empty_like(x)
      -     scale[grid](x, saved, 0.5, x.numel(), BLOCK=32)
      |     out = torch.empty_like(x)
      |     scale[grid](x, out, 2.0, x.numel(), BLOCK=32)
      |     return out

  - id: drop-needless-fills
    topics: [waste]
    favoured_on: {}
    text: A buffer whose every element is stored before any is read needs no fill, which is a launch of its own.
    source: derived
    inputs: [[70]]
    example: |
      | @triton.jit
      | def double(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
      |     index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      |     x = tl.load(x_ptr + index, mask=index < n, other=0.0)
      |     tl.store(out_ptr + index, x * 2, mask=index < n)
      |
      | def run(x):
      -     out = torch.zeros_like(x)
      +     out = torch.empty_like(x)
      |     double[(triton.cdiv(x.numel(), 32),)](x, out, x.numel(), BLOCK=32)
      |     return out

  - id: drop-needless-copies
    topics: [waste]
    favoured_on: {}
    text: A kernel that takes a tensor's strides can read a transposed view as it is, with no copy on each call.
    source: derived
    inputs: [[20, 5]]
    example: |
      | @triton.jit
      | def sum_rows(x_ptr, out_ptr, N, row_stride, column_stride, BLOCK: tl.constexpr):
      |     row, columns = tl.program_id(0), tl.arange(0, BLOCK)
      |     x = tl.load(x_ptr + row * row_stride + columns * column_stride, mask=columns < N, other=0.0)
      |     tl.store(out_ptr + row, tl.sum(x))
      |
      | def run(weight):
      -     rows = weight.T.contiguous()
      +     rows = weight.T
      |     M, N = rows.shape
      |     out = rows.new_empty(M)
      |     sum_rows[(M,)](rows, out, N, *rows.stride(), BLOCK=triton.next_power_of_2(N))
      |     return out

  - id: drop-synchronisations
    topics: [waste]
    favoured_on: {}
    text: >-
      Launches on one stream already run in order, so synchronize() between them only stalls the host. So
      does .item(); pass the tensor, and load the value in the kernel.
    source: derived
    inputs: [[70], [1]]
    example: |
      | @triton.jit
      - def scale(x_ptr, out_ptr, factor, n, BLOCK: tl.constexpr):
      + def scale(x_ptr, out_ptr, factor_ptr, n, BLOCK: tl.constexpr):
      +     factor = tl.load(factor_ptr)
      |     index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
      |     x = tl.load(x_ptr + index, mask=index < n, other=0.0)
      |     tl.store(out_ptr + index, x * factor, mask=index < n)
      |
      | def run(x, factor):
      |     out = torch.empty_like(x)
      -     scale[(triton.cdiv(x.numel(), 32),)](x, out, factor.item(), x.numel(), BLOCK=32)
      +     scale[(triton.cdiv(x.numel(), 32),)](x, out, factor, x.numel(), BLOCK=32)
      |     return out

  - id: drop-identities
    topics: [waste]
    favoured_on: {}
    text: >-
      Remove a step that changes nothing at any size: a reduction over an axis that is always of length 1, or
      a clamp that an earlier function's range already implies.
    source: derived
    inputs: [[9, 20]]
    example: |
      | def run(x):
      |     y = torch.sigmoid(x.sum(dim=1, keepdim=True))
      -     return y.clamp(-1, 1).mean(dim=1, keepdim=True)
      +     return y

  - id: cache-weight-terms
    topics: [waste]
    favoured_on: {}
    text: >-
      Compute a term that depends on weights alone once, and again whenever they change. Edits through .data
      escape the stamp shown here, so also compare a sample of the weights, and offer refresh().
    source: derived
    inputs: [[9, 20], [13, 20]]
    example: |
      + _cache = {}
      +
      + def column_sums(weight):
      +     stamp = (weight.data_ptr(), weight._version)
      +     if _cache.get("weight") is not weight or _cache["stamp"] != stamp:
      +         _cache.update(weight=weight, stamp=stamp, sums=weight.sum(dim=0))
      +     return _cache["sums"]
      +
      | def run(x, weight):
      -     return x @ weight.sum(dim=0)
      +     return x @ column_sums(weight)
