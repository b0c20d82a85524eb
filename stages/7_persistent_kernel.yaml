version: 1
number: 7
name: persistent_kernel
purpose: Fit the number of programs to the device's cores.
instruction: >-
  Compare each grid with the device's core count. Where short tiles far outnumber the cores, launch about as
  many programs as the device runs at once, read from its properties, and let each loop over tiles,
  resetting its accumulators for each. Where a product has too few tiles to fill the cores and a long K,
  split K among programs and add the fp32 partial sums before any epilogue. Programs must never wait for
  each other. If the grid already fills the device with long-running tiles, change nothing.
topics: [scheduling, portability]
source_rules: [loop_over_tiles, prefetch_loops]
graph_rules: [loop_over_tiles, split_k]
