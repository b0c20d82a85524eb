version: 1

inputs:
  x:
    shape: [BATCH, IN_CHANNELS, HEIGHT, WIDTH]
    dtype: float16

inits:
  - dim: IN_CHANNELS
  - dim: OUT_CHANNELS
  - dim: KERNEL_SIZE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 3
      HEIGHT: 19
      WIDTH: 23
      IN_CHANNELS: 5
      OUT_CHANNELS: 19
      KERNEL_SIZE: 3

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 64
      HEIGHT: 128
      WIDTH: 128
      IN_CHANNELS: 64
      OUT_CHANNELS: 128
      KERNEL_SIZE: 3
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**2*(HEIGHT-KERNEL_SIZE+1)*(WIDTH-KERNEL_SIZE+1)"
