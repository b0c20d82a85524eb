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
  - dim: SCALE1
  - dim: BIAS_SHAPE
  - dim: SCALE2

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 3
      HEIGHT: 4
      WIDTH: 5
      IN_CHANNELS: 3
      OUT_CHANNELS: 11
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      SCALE1: 0.5
      BIAS_SHAPE: [11, 1, 1, 1]
      SCALE2: 1.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      DEPTH: 16
      HEIGHT: 32
      WIDTH: 32
      IN_CHANNELS: 3
      OUT_CHANNELS: 16
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      SCALE1: 0.5
      BIAS_SHAPE: [16, 1, 1, 1]
      SCALE2: 1.0
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*DEPTH*HEIGHT*WIDTH"
