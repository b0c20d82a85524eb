version: 1
number: 6
name: block_pointers
purpose: Move tiles with the hardware's 2D block loads, through tensor descriptors.
instruction: >-
  Turn the affine 2D tile loads that feed tl.dot into tensor descriptors made in
  the kernel with tl.make_tensor_descriptor. Convert any tl.make_block_ptr too, and never add one. Describe
  each operand as it lies in memory, with a last stride of 1, and transpose the loaded tile if need be. Put
  a batch offset into the base pointer. Choose the descriptor path by a constexpr that the host sets only
  when base and pitch are legal, and keep masked pointers for every other case. Leave gathers, elementwise
  kernels and row reductions on pointers. A descriptor store obeys the same rules and clips at the edges; it
  gains nothing on Hopper, and is unmeasured on Intel.
topics: [descriptors, portability]
source_rules: [use_descriptors]
graph_rules: [use_descriptors]
