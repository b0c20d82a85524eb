version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 83

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
