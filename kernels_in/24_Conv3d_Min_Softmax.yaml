version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, DEPTH, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 2
      DEPTH: 7
      HEIGHT: 9
      WIDTH: 11
      IN_CHANNELS: 3
      OUT_CHANNELS: 11
      KERNEL_SIZE: 3

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      DEPTH: 24
      HEIGHT: 32
      WIDTH: 32
      IN_CHANNELS: 3
      OUT_CHANNELS: 24
      KERNEL_SIZE: 3
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*(DEPTH-KERNEL_SIZE+1)*(HEIGHT-KERNEL_SIZE+1)*(WIDTH-KERNEL_SIZE+1)"
