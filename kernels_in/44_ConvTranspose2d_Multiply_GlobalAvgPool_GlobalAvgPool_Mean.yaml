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
  - dim: PADDING
  - dim: OUTPUT_PADDING
  - dim: MULTIPLIER

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 3
      HEIGHT: 7
      WIDTH: 9
      IN_CHANNELS: 5
      OUT_CHANNELS: 19
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
      MULTIPLIER: 0.5

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16
      HEIGHT: 128
      WIDTH: 128
      IN_CHANNELS: 64
      OUT_CHANNELS: 128
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
      MULTIPLIER: 0.5
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**2*HEIGHT*WIDTH"
