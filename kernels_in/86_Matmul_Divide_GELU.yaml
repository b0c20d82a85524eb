version: 1

inputs:
  x:
    shape: [BATCH, INPUT_SIZE]
    dtype: float16

inits:
  - dim: INPUT_SIZE
  - dim: OUTPUT_SIZE
  - dim: DIVISOR

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      INPUT_SIZE: 75
      OUTPUT_SIZE: 83
      DIVISOR: 10.0

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      INPUT_SIZE: 8192
      OUTPUT_SIZE: 8192
      DIVISOR: 10.0
    flop: "2*BATCH*INPUT_SIZE*OUTPUT_SIZE"
