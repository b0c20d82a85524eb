version: 1
patterns:
  - id: skip-masked-tiles
    topics: [algebra]
    text: >-
      A tile of keys that the mask hides from all of a program's queries adds nothing, so start and end the
      loop where the mask does. For a mask with no such bounds, walk a list of the tiles that it allows. This
      holds for a fill of minus infinity; with a finite fill, a row that is wholly masked weighs all keys alike.
    source: Dai et al., Accelerating Sparse Transformer Inference on GPU, https://arxiv.org/abs/2506.06095
    inputs: [[96, 16], [96, 16]]
    example: |
      | @triton.jit
      | def window_sums(q_ptr, k_ptr, out_ptr, length, width, BLOCK: tl.constexpr):
      |     first, lanes = tl.program_id(0) * BLOCK, tl.arange(0, BLOCK)
      |     rows = first + lanes
      |     q = tl.load(q_ptr + rows[:, None] * BLOCK + lanes[None, :])
      |     total = tl.zeros([BLOCK], tl.float32)
      -     for start in range(0, length, BLOCK):
      +     begin = tl.maximum(first - width, 0) // BLOCK * BLOCK
      +     for start in range(begin, tl.minimum(first + BLOCK + width, length), BLOCK):
      |         columns = start + lanes
      |         k = tl.load(k_ptr + columns[:, None] * BLOCK + lanes[None, :])
      |         allowed = tl.abs(rows[:, None] - columns[None, :]) <= width
      |         total += tl.sum(tl.exp(tl.where(allowed, tl.dot(q, k.T) / 16, float("-inf"))), 1)
      |     tl.store(out_ptr + rows, total)
      |
      | def run(q, k):
      |     length, head = q.shape
      |     out = q.new_empty(length)
      |     window_sums[(length // head,)](q, k, out, length, 5, BLOCK=head)
      |     return out
