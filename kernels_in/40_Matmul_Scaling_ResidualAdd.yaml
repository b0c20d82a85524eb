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
      BATCH: 133
      IN_FEATURES: 45
      OUT_FEATURES: 83
      SCALING_FACTOR: 0.5

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16384
      IN_FEATURES: 4096
      OUT_FEATURES: 4096
      SCALING_FACTOR: 0.5
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
