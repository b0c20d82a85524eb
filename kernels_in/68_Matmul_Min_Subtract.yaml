version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: CONSTANT

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 19
      IN_FEATURES: 75
      OUT_FEATURES: 83
      CONSTANT: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      IN_FEATURES: 16384
      OUT_FEATURES: 16384
      CONSTANT: 2.0
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
