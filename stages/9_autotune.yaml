version: 1
number: 9
name: autotune
aliases: [autotuning]
purpose: Let a few good configs compete on the real sizes.
instruction: >-
  Put the kernels that dominate the time under triton.autotune, with three to six configs that really differ
  and are each legal on the target. Compute the grid from the chosen config, remove tuned names from the
  launch call, and key on the sizes that change the best choice. Each config is checked alone, so each must
  be right for every size: never tune a flag that skips masks or work, or a block that has to cover a whole
  row. Name every buffer that a kernel both reads and writes in restore_value. Under TRITON_INTERPRET=1
  offer a single config.
topics: [autotune, launch, portability]
source_rules: []
graph_rules: []
