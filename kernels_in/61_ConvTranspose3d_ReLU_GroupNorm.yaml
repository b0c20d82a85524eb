version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, DEPTH, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE
  - dim: NUM_GROUPS

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 7
      HEIGHT: 9
      WIDTH: 11
      IN_CHANNELS: 5
      OUT_CHANNELS: 15
      KERNEL_SIZE: 3
      NUM_GROUPS: 3

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16
      DEPTH: 32
      HEIGHT: 32
      WIDTH: 32
      IN_CHANNELS: 64
      OUT_CHANNELS: 128
      KERNEL_SIZE: 3
      NUM_GROUPS: 8
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*DEPTH*HEIGHT*WIDTH"
