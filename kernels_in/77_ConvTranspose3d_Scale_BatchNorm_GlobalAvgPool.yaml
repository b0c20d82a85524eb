version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, DEPTH, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE
  - dim: SCALE_FACTOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 3
      HEIGHT: 5
      WIDTH: 7
      IN_CHANNELS: 5
      OUT_CHANNELS: 11
      KERNEL_SIZE: 5
      SCALE_FACTOR: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16
      DEPTH: 16
      HEIGHT: 32
      WIDTH: 32
      IN_CHANNELS: 64
      OUT_CHANNELS: 128
      KERNEL_SIZE: 5
      SCALE_FACTOR: 2.0
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*DEPTH*HEIGHT*WIDTH"
