inputs:
  x: {shape: [ROWS, INPUTS], dtype: float16}
inits:
  - dim: INPUTS
  - dim: OUTPUTS
bench-gpu:
  - params: [x]
    dims: {ROWS: 64, INPUTS: 192, OUTPUTS: 128}
