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
  - dim: BIAS_SHAPE
  - dim: SCALING_FACTOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 3
      HEIGHT: 9
      WIDTH: 11
      IN_CHANNELS: 5
      OUT_CHANNELS: 19
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
      BIAS_SHAPE: [19, 1, 1]
      SCALING_FACTOR: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      HEIGHT: 128
      WIDTH: 128
      IN_CHANNELS: 64
      OUT_CHANNELS: 64
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
      BIAS_SHAPE: [64, 1, 1]
      SCALING_FACTOR: 2.0
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**2*HEIGHT*WIDTH"
