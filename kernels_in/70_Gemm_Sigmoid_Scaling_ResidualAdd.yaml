version: 1

inputs:
  x:
    shape: [BATCH, INPUT_SIZE]
    dtype: float16

inits:
  - dim: INPUT_SIZE
  - dim: HIDDEN_SIZE
  - dim: SCALING_FACTOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      INPUT_SIZE: 75
      HIDDEN_SIZE: 83
      SCALING_FACTOR: 2.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      INPUT_SIZE: 8192
      HIDDEN_SIZE: 8192
      SCALING_FACTOR: 2.0
    flop: "2*BATCH*INPUT_SIZE*HIDDEN_SIZE"
