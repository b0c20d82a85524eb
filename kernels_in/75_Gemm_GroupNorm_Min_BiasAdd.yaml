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
      OUT_FEATURES: 84
      NUM_GROUPS: 6
      BIAS_SHAPE: [1, 84, 1, 1]

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      NUM_GROUPS: 512
      BIAS_SHAPE: [1, 8192, 1, 1]
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
