version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: SUBTRACT_VALUE
  - dim: MULTIPLY_VALUE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 83
      SUBTRACT_VALUE: 2.0
      MULTIPLY_VALUE: 1.5

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      SUBTRACT_VALUE: 2.0
      MULTIPLY_VALUE: 1.5
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
