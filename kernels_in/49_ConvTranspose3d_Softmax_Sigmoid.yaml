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
      OUTPUT_PADDING: 1

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16
      DEPTH: 16
      HEIGHT: 32
      WIDTH: 32
      IN_CHANNELS: 32
      OUT_CHANNELS: 64
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*DEPTH*HEIGHT*WIDTH"
