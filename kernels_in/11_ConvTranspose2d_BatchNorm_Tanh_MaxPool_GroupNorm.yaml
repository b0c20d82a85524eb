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
  - dim: NUM_GROUPS

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 3
      HEIGHT: 7
      WIDTH: 9
      IN_CHANNELS: 5
      OUT_CHANNELS: 21
      KERNEL_SIZE: 5
      STRIDE: 1
      PADDING: 1
      NUM_GROUPS: 3

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 512
      HEIGHT: 32
      WIDTH: 32
      IN_CHANNELS: 64
      OUT_CHANNELS: 128
      KERNEL_SIZE: 5
      STRIDE: 1
      PADDING: 1
      NUM_GROUPS: 8
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**2*HEIGHT*WIDTH"
