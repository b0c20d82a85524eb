version: 1
number: 5
name: memory_access
purpose: Make accesses contiguous, cache-friendly and safe at any size.
instruction: >-
  Improve how the kernels walk memory. Let the last axis of each tile follow the tensor's unit stride, so
  that neighbouring lanes touch neighbouring addresses. Order tiles in groups so that programs running
  together share operands in the L2 cache, with tiles on axis 0 of the grid. For convolutions, consider
  channels-last intermediates and weights packed once. Prefer masks to offsets wrapped by a modulo, give
  masked loads a fill value, and widen an index to int64 before a product that can pass 2^31. Outputs keep
  their shape and strides.
topics: [memory, portability]
source_rules: [coalesce_accesses, group_tiles, order_programs, stack_rows, widen_offsets]
graph_rules: [choose_layouts]
