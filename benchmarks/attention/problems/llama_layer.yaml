version: 1

inputs:
  x: {shape: [BATCH, LENGTH, HIDDEN], dtype: float16}

inits:
  - dim: HIDDEN
  - dim: INNER
  - dim: HEADS
  - dim: KV_HEADS
  - dim: LENGTH

default_variant: 8x512

ci:
  - dims: {BATCH: 1, LENGTH: 70, HIDDEN: 128, INNER: 96, HEADS: 4, KV_HEADS: 2}
8x512:
  - dims: {BATCH: 8, LENGTH: 512, HIDDEN: 2048, INNER: 8192, HEADS: 32, KV_HEADS: 8}
2x2048:
  - dims: {BATCH: 2, LENGTH: 2048, HIDDEN: 4096, INNER: 14336, HEADS: 32, KV_HEADS: 8}
