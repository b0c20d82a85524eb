version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: BN_EPS
  - dim: BN_MOMENTUM
  - dim: BIAS_SHAPE
  - dim: DIVIDE_VALUE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 83
      BN_EPS: 1.0e-05
      BN_MOMENTUM: 0.1
      BIAS_SHAPE: [1]
      DIVIDE_VALUE: 1.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      BN_EPS: 1.0e-05
      BN_MOMENTUM: 0.1
      BIAS_SHAPE: [1]
      DIVIDE_VALUE: 1.0
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
