version: 1
number: 1
name: algorithmic
purpose: Do less work for the same result.
instruction: >-
  Find mathematics that makes the computation smaller, before any tuning. Look for a sum, mean or average
  pool after a linear operator, which can move in front of it and shrink a matrix product to a matrix-vector
  product; scales and evaluation-mode norms that fold into weights; a max pool that can precede a
  non-decreasing activation; values recomputed in a loop or by several programs; and several passes over a
  row that one online pass can replace. State the identity that you use. It must hold for all inputs,
  weights and sizes, negative scales included. Leave the tiles of existing kernels alone.
topics: [algebra, portability]
source_rules: [hoist_invariants, online_softmax, share_repeated_work, skip_masked_tiles, exponentiate_in_base_two]
graph_rules:
  - fuse_attention
  - merge_pools
  - push_reductions
  - push_through_convolutions
  - average_before_norms
  - fold_scales
  - pool_before_monotone
  - fold_norms
