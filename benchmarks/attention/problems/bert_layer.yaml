version: 1

inputs:
  x: {shape: [BATCH, LENGTH, HIDDEN], dtype: float16}

inits:
  - dim: HIDDEN
  - dim: HEADS
  - dim: LENGTH

default_variant: 8x512

ci:
  - dims: {BATCH: 1, LENGTH: 100, HIDDEN: 64, HEADS: 2}
8x512:
  - dims: {BATCH: 8, LENGTH: 512, HIDDEN: 768, HEADS: 12}
16x2048:
  - dims: {BATCH: 16, LENGTH: 2048, HIDDEN: 768, HEADS: 12}
