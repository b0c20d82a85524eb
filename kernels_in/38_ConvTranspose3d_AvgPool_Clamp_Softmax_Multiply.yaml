version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, DEPTH, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE
  - dim: STRIDE
  - dim: PADDING
  - dim: OUTPUT_PADDING
  - dim: POOL_KERNEL_SIZE
  - dim: CLAMP_MIN
  - dim: CLAMP_MAX
  - dim: SCALE_SHAPE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 5
      HEIGHT: 7
      WIDTH: 11
      IN_CHANNELS: 5
      OUT_CHANNELS: 11
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
      POOL_KERNEL_SIZE: 2
      CLAMP_MIN: 0.0
      CLAMP_MAX: 1.0
      SCALE_SHAPE: [1, 11, 1, 1, 1]

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 32
      DEPTH: 32
      HEIGHT: 64
      WIDTH: 64
      IN_CHANNELS: 32
      OUT_CHANNELS: 64
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
      POOL_KERNEL_SIZE: 2
      CLAMP_MIN: 0.0
      CLAMP_MAX: 1.0
      SCALE_SHAPE: [1, 64, 1, 1, 1]
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*(DEPTH//POOL_KERNEL_SIZE)*(HEIGHT//POOL_KERNEL_SIZE)*(WIDTH//POOL_KERNEL_SIZE)"
