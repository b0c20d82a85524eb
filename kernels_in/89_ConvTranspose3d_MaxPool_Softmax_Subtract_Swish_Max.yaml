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

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 4
      HEIGHT: 5
      WIDTH: 7
      IN_CHANNELS: 3
      OUT_CHANNELS: 11
      KERNEL_SIZE: 3
      STRIDE: 2
      PADDING: 1
      OUTPUT_PADDING: 1
      POOL_KERNEL_SIZE: 2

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
      OUTPUT_PADDING: 1
      POOL_KERNEL_SIZE: 2
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*DEPTH*HEIGHT*WIDTH"
