version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: NUM_GROUPS
  - dim: BIAS_SHAPE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 90
      NUM_GROUPS: 5
      BIAS_SHAPE: [90]

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 32768
      IN_FEATURES: 1024
      OUT_FEATURES: 4096
      NUM_GROUPS: 64
      BIAS_SHAPE: [4096]
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
