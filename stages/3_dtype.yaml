version: 1
number: 3
name: dtype
aliases: [dtype_fix]
purpose: Feed the matrix units narrow operands, and accumulate in fp32.
instruction: >-
  Give each value the right type. Pass 16-bit operands to tl.dot as they were loaded, without widening them
  first. Keep accumulators, sums, norm statistics and exponentials in fp32, and round once, at the store.
  Remove fp64 that crept in through a scalar or a cast. Store an intermediate in the inputs' type where its
  range allows. Narrow fp32 data or lower a dot's input_precision only as far as the stated precision
  allows. The dtypes of outputs, parameters and buffers stay as they are.
topics: [types, portability]
source_rules: [drop_dot_upcasts, widen_accumulators, narrow_dots]
graph_rules: [choose_intermediate_types]
