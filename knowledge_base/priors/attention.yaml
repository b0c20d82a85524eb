# Attention: m queries by n keys. Each seed is for heads of up to `head` elements.
version: 1
priors:
  - id: hopper-attention
    kind: attention
    devices: {vendor: cuda}
    min_warps: 4
    seeds:
      # Two programs to a core let one's softmax overlap the other's products; `maxnreg` makes room for that.
      - {tiles: {m: 64, n: 64, head: 64}, warps: 4, stages: 3}
      - {tiles: {m: 64, n: 128, head: 64}, warps: 4, stages: 2}
      - {tiles: {m: 128, n: 128, head: 64}, warps: 8, stages: 3, options: {maxnreg: 128}}
      - {tiles: {m: 128, n: 64, head: 64}, warps: 8, stages: 3}
      - {tiles: {m: 64, n: 64, head: 128}, warps: 4, stages: 3}
      - {tiles: {m: 128, n: 64, head: 128}, warps: 8, stages: 2, options: {maxnreg: 128}}
      - {tiles: {m: 128, n: 64, head: 128}, warps: 4, stages: 2}
      - {tiles: {m: 128, n: 128, head: 128}, warps: 8, stages: 3}
      - {tiles: {m: 128, n: 64, head: 128}, warps: 8, stages: 3}
      - {tiles: {m: 128, n: 64, head: 256}, warps: 8, stages: 2}
      - {tiles: {m: 128, n: 32, head: 256}, warps: 8, stages: 4}
      - {tiles: {m: 64, n: 32, head: 256}, warps: 4, stages: 2}
      - {tiles: {m: 64, n: 32, head: 512}, warps: 4, stages: 2}
    source: the fastest of a sweep on an H100, with Triton 3.6; those for a head of 512 are derived

  - id: hopper-attention-fp32
    kind: attention
    devices: {vendor: cuda}
    operand_bytes: 4
    min_warps: 4
    seeds:
      - {tiles: {m: 32, n: 32, head: 64}, warps: 8, stages: 2}
      - {tiles: {m: 32, n: 32, head: 64}, warps: 4, stages: 2}
      - {tiles: {m: 32, n: 32, head: 128}, warps: 8, stages: 2}
      - {tiles: {m: 16, n: 32, head: 256}, warps: 8, stages: 2}
    source: derived from hopper-attention, with tiles small enough for IEEE products

  - id: xe-attention
    kind: attention
    devices: {vendor: xpu, has: [matrix_units]}
    min_warps: 2
    seeds:
      # A warp takes 8 or 16 whole rows, so that no row's maximum crosses warps.
      - {tiles: {m: 128, n: 64, head: 64}, warps: 16, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 128, n: 64, head: 64}, warps: 8, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 256, n: 64, head: 64}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 128, n: 64, head: 128}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 256, n: 64, head: 128}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 128, n: 32, head: 128}, warps: 16, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 128, n: 16, head: 256}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 128, n: 32, head: 256}, warps: 16, stages: 2, options: {grf_mode: "256"}}
    source: >-
      intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/flash_attention_benchmark.py;
      ordered by the spills of offline builds for a B70, and not timed

  - id: xe-attention-fp32
    kind: attention
    devices: {vendor: xpu, has: [matrix_units]}
    operand_bytes: 4
    min_warps: 8
    seeds:
      - {tiles: {m: 32, n: 32, head: 64}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 16, n: 32, head: 256}, warps: 16, stages: 2, options: {grf_mode: "256"}}
    source: derived from xe-attention, with tiles small enough for IEEE products

  - id: xe-attention-without-dpas
    kind: attention
    devices: {vendor: xpu, lacks: [matrix_units]}
    min_warps: 8
    seeds:
      - {tiles: {m: 32, n: 32, head: 64}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 16, n: 32, head: 256}, warps: 16, stages: 2, options: {grf_mode: "256"}}
    source: derived from xe-gemm-without-dpas
