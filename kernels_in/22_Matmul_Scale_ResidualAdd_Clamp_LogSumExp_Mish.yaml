version: 1

inputs:
  x:
    shape: [BATCH, INPUT_SIZE]
    dtype: float16

inits:
  - dim: INPUT_SIZE
  - dim: HIDDEN_SIZE
  - dim: SCALE_FACTOR
  - dim: CLAMP_MIN
  - dim: CLAMP_MAX

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      INPUT_SIZE: 75
      HIDDEN_SIZE: 83
      SCALE_FACTOR: 2.0
      CLAMP_MIN: -10.0
      CLAMP_MAX: 10.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      INPUT_SIZE: 8192
      HIDDEN_SIZE: 8192
      SCALE_FACTOR: 2.0
      CLAMP_MIN: -10.0
      CLAMP_MAX: 10.0
    flop: "2*BATCH*INPUT_SIZE*HIDDEN_SIZE"
