version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: DROPOUT_P

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 19
      IN_FEATURES: 75
      OUT_FEATURES: 139
      DROPOUT_P: 0.2

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      IN_FEATURES: 16384
      OUT_FEATURES: 16384
      DROPOUT_P: 0.2
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
