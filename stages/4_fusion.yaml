version: 1
number: 4
name: fusion
purpose: Keep intermediates in registers instead of writing and re-reading them.
instruction: >-
  Find the largest tensor that one launch writes and another only reads back, and stop it from reaching
  memory. Apply biases, activations, scales and residuals to the producer's fp32 tile before its store. Pool
  or reduce in the epilogue when a tile holds whole windows or rows; otherwise write small partial results
  for a second launch. Merge consecutive passes over a row. Do not fuse where a program would need another
  program's result, where a costly producer would be recomputed for each consumer tile, or where the tile
  would spill. Delete the kernels and buffers that become unused.
topics: [fusion, portability]
source_rules: [fuse_elementwise_consumers]
graph_rules: [choose_segments]
