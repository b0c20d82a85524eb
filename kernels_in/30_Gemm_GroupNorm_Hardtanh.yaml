version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: NUM_GROUPS
  - dim: HARDTANH_MIN
  - dim: HARDTANH_MAX

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 84
      NUM_GROUPS: 4
      HARDTANH_MIN: -2.0
      HARDTANH_MAX: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      NUM_GROUPS: 16
      HARDTANH_MIN: -2.0
      HARDTANH_MAX: 2.0
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
