version: 1

inputs:
  x:
    shape: [BATCH, INPUT_SIZE]
    dtype: float16

inits:
  - dim: INPUT_SIZE
  - dim: HIDDEN_SIZE

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 19
      INPUT_SIZE: 139
      HIDDEN_SIZE: 83

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 128
      INPUT_SIZE: 32768
      HIDDEN_SIZE: 32768
    flop: "2*BATCH*INPUT_SIZE*HIDDEN_SIZE"
