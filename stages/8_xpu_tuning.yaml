version: 1
number: 8
name: xpu_tuning
aliases: [xpu_specific, device_specific]
purpose: Choose the tiles, warps and register mode that suit the target.
instruction: >-
  Fit each kernel's tiles, num_warps, num_stages and vendor options to the target device, using the entries
  below and the compiler's facts. Make every dot legal for the matrix units, and pass the accumulator as
  tl.dot's third argument. Size tiles so that a warp's share of the accumulator takes at most half of its
  registers; if the compiler reports spills, add warps or shrink the tile. Use no tile far larger than its
  dimension, and leave enough tiles to fill the cores. Pass a vendor's options only when running on that
  vendor's GPU, and keep the grid in step with the tiles.
topics: [launch, matrix-units, portability]
source_rules: [accumulate_in_dot, cap_chunks, scale_warps, split_masked_loops]
graph_rules: []
