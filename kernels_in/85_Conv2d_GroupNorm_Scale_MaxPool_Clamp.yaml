version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE
  - dim: NUM_GROUPS
  - dim: SCALE_SHAPE
  - dim: POOL_KERNEL_SIZE
  - dim: CLAMP_MIN
  - dim: CLAMP_MAX

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 3
      HEIGHT: 19
      WIDTH: 23
      IN_CHANNELS: 5
      OUT_CHANNELS: 21
      KERNEL_SIZE: 3
      NUM_GROUPS: 3
      SCALE_SHAPE: [21, 1, 1]
      POOL_KERNEL_SIZE: 4
      CLAMP_MIN: 0.0
      CLAMP_MAX: 1.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      HEIGHT: 128
      WIDTH: 128
      IN_CHANNELS: 8
      OUT_CHANNELS: 64
      KERNEL_SIZE: 3
      NUM_GROUPS: 16
      SCALE_SHAPE: [64, 1, 1]
      POOL_KERNEL_SIZE: 4
      CLAMP_MIN: 0.0
      CLAMP_MAX: 1.0
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**2*(HEIGHT-KERNEL_SIZE+1)*(WIDTH-KERNEL_SIZE+1)"
