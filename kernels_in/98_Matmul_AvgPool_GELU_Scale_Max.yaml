version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: POOL_KERNEL_SIZE
  - dim: SCALE_FACTOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      IN_FEATURES: 75
      OUT_FEATURES: 83
      POOL_KERNEL_SIZE: 16
      SCALE_FACTOR: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      IN_FEATURES: 8192
      OUT_FEATURES: 8192
      POOL_KERNEL_SIZE: 16
      SCALE_FACTOR: 2.0
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
