version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE
  - dim: STRIDE
  - dim: ADD_VALUE
  - dim: MULTIPLY_VALUE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 3
      HEIGHT: 9
      WIDTH: 11
      IN_CHANNELS: 5
      OUT_CHANNELS: 19
      KERNEL_SIZE: 4
      STRIDE: 2
      ADD_VALUE: 0.5
      MULTIPLY_VALUE: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      HEIGHT: 64
      WIDTH: 64
      IN_CHANNELS: 64
      OUT_CHANNELS: 128
      KERNEL_SIZE: 4
      STRIDE: 2
      ADD_VALUE: 0.5
      MULTIPLY_VALUE: 2.0
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**2*HEIGHT*WIDTH"
