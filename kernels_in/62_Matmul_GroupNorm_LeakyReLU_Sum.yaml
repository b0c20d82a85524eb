version: 1

inputs:
  x:
    shape: [BATCH, INPUT_SIZE]
    dtype: float16

inits:
  - dim: INPUT_SIZE
  - dim: HIDDEN_SIZE
  - dim: NUM_GROUPS

ci:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 37
      INPUT_SIZE: 75
      HIDDEN_SIZE: 84
      NUM_GROUPS: 7

bench-gpu:
  - params: [x]
    dtype: float16
    dims:
      BATCH: 1024
      INPUT_SIZE: 8192
      HIDDEN_SIZE: 8192
      NUM_GROUPS: 512
    flop: "2*BATCH*INPUT_SIZE*HIDDEN_SIZE"
