version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16
  y:
    shape: [BATCH, OUT_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: EPS

ci:
  - params: [x, y]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 83
      EPS: 1.0e-05

bench-gpu:
  - params: [x, y]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      EPS: 1.0e-05
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
