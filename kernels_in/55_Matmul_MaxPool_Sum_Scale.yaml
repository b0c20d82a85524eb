version: 1

inputs:
  x:
    shape: [BATCH, IN_FEATURES]
    dtype: float16

inits:
  - dim: IN_FEATURES
  - dim: OUT_FEATURES
  - dim: KERNEL_SIZE
  - dim: SCALE_FACTOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 19
      IN_FEATURES: 75
      OUT_FEATURES: 83
      KERNEL_SIZE: 2
      SCALE_FACTOR: 0.5

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      IN_FEATURES: 32768
      OUT_FEATURES: 32768
      KERNEL_SIZE: 2
      SCALE_FACTOR: 0.5
    flop: "2*BATCH*IN_FEATURES*OUT_FEATURES"
