version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: SCALE_SHAPE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 70
      IN_FEATURES: 45
      OUT_FEATURES: 139
      SCALE_SHAPE: [139]

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16384
      IN_FEATURES: 4096
      OUT_FEATURES: 4096
      SCALE_SHAPE: [4096]
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
