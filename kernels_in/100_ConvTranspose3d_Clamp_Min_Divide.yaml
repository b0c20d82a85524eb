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
  - dim: MIN_VALUE
  - dim: DIVISOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 4
      HEIGHT: 5
      WIDTH: 7
      IN_CHANNELS: 5
      OUT_CHANNELS: 11
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      MIN_VALUE: -1.0
      DIVISOR: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16
      DEPTH: 24
      HEIGHT: 48
      WIDTH: 48
      IN_CHANNELS: 64
      OUT_CHANNELS: 128
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      MIN_VALUE: -1.0
      DIVISOR: 2.0
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*DEPTH*HEIGHT*WIDTH"
