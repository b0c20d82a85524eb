version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: SCALING_FACTOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 19
      IN_FEATURES: 139
      OUT_FEATURES: 83
      SCALING_FACTOR: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      IN_FEATURES: 32768
      OUT_FEATURES: 32768
      SCALING_FACTOR: 2.0
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
