version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: BIAS_SHAPE
  - dim: NUM_GROUPS

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 88
      BIAS_SHAPE: [88]
      NUM_GROUPS: 4

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      BIAS_SHAPE: [8192]
      NUM_GROUPS: 256
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
