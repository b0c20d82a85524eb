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
      STRIDE: 1
      PADDING: 1

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 4
      DEPTH: 32
      HEIGHT: 128
      WIDTH: 128
      IN_CHANNELS: 32
      OUT_CHANNELS: 64
      KERNEL_SIZE: 3
      STRIDE: 1
      PADDING: 1
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**3*((DEPTH+2*PADDING-KERNEL_SIZE)//STRIDE+1)*((HEIGHT+2*PADDING-KERNEL_SIZE)//STRIDE+1)*((WIDTH+2*PADDING-KERNEL_SIZE)//STRIDE+1)"
