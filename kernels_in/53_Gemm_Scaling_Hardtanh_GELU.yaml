version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: SCALING_FACTOR
  - dim: HARDTANH_MIN
  - dim: HARDTANH_MAX

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 83
      SCALING_FACTOR: 0.5
      HARDTANH_MIN: -2
      HARDTANH_MAX: 2

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2048
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      SCALING_FACTOR: 0.5
      HARDTANH_MIN: -2
      HARDTANH_MAX: 2
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
