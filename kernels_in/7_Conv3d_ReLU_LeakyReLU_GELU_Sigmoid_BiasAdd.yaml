version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, DEPTH, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE
  - dim: BIAS_SHAPE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 7
      HEIGHT: 9
      WIDTH: 11
      IN_CHANNELS: 5
      OUT_CHANNELS: 11
      KERNEL_SIZE: 3
      BIAS_SHAPE: [11, 1, 1, 1]

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 64
      DEPTH: 32
      HEIGHT: 64
      WIDTH: 64
      IN_CHANNELS: 8
      OUT_CHANNELS: 32
      KERNEL_SIZE: 3
      BIAS_SHAPE: [32, 1, 1, 1]
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*(DEPTH-KERNEL_SIZE+1)*(HEIGHT-KERNEL_SIZE+1)*(WIDTH-KERNEL_SIZE+1)"
