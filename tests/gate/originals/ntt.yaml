inputs:
  x: {shape: [ROWS, POINTS], dtype: int32, range: [0, 998244353]}
bench-gpu:
  - params: [x]
    dims: {ROWS: 6, POINTS: 8}
