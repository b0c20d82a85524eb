version: 1

inputs:
  x:
    shape: [BATCH, INPUT_SIZE]
    dtype: float16

inits:
  - dim: INPUT_SIZE
  - dim: HIDDEN_SIZE
  - dim: OUTPUT_SIZE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      INPUT_SIZE: 75
      HIDDEN_SIZE: 83
      OUTPUT_SIZE: 45

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 16384
      INPUT_SIZE: 2048
      HIDDEN_SIZE: 4096
      OUTPUT_SIZE: 1024
    flop: "2*BATCH*HIDDEN_SIZE*(INPUT_SIZE+OUTPUT_SIZE)"
