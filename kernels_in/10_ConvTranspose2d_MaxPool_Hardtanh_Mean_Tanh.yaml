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
  - dim: POOL_KERNEL_SIZE
  - dim: HARDTANH_MIN
  - dim: HARDTANH_MAX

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
      STRIDE: 1
      PADDING: 1
      POOL_KERNEL_SIZE: 2
      HARDTANH_MIN: -1.0
      HARDTANH_MAX: 1.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      HEIGHT: 256
      WIDTH: 256
      IN_CHANNELS: 64
      OUT_CHANNELS: 64
      KERNEL_SIZE: 3
      STRIDE: 1
      PADDING: 1
      POOL_KERNEL_SIZE: 2
      HARDTANH_MIN: -1.0
      HARDTANH_MAX: 1.0
    flop: "2*BATCH*IN_CHANNELS*OUT_CHANNELS*KERNEL_SIZE**2*HEIGHT*WIDTH"
