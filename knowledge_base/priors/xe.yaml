# Intel GPUs. Operands go straight to registers, so tiles are wide, shallow and shared among many warps.
version: 1
priors:
  - id: xe-gemm
    kind: gemm
    devices: {vendor: xpu, has: [matrix_units]}
    min_warps: 4
    seeds:
      - {tiles: {m: 256, n: 256, k: 32, group: 4}, warps: 32, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 256, n: 256, k: 32, group: 4}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 256, n: 128, k: 32, group: 4}, warps: 32, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 256, n: 128, k: 32, group: 4}, warps: 64, stages: 3, options: {grf_mode: "128"}}
      - {tiles: {m: 64, n: 128, k: 32, group: 4}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 8, n: 512, k: 64, group: 1}, warps: 32, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 8, n: 512, k: 64, group: 1}, warps: 64, stages: 2, options: {grf_mode: "128"}}
      - {tiles: {m: 8, n: 128, k: 64, group: 1}, warps: 4, stages: 2, options: {grf_mode: "256"}}
      # Derived: the sizes between those, so that middling problems fill the cores.
      - {tiles: {m: 128, n: 256, k: 32, group: 4}, warps: 32, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 128, n: 128, k: 32, group: 4}, warps: 16, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 64, n: 64, k: 32, group: 4}, warps: 8, stages: 3, options: {grf_mode: "256"}}
    source: intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/gemm_benchmark.py

  - id: xe-gemm-fp32
    kind: gemm
    devices: {vendor: xpu, has: [matrix_units]}
    operand_bytes: 4
    min_warps: 4
    seeds:
      - {tiles: {m: 128, n: 128, k: 16, group: 4}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 128, n: 128, k: 32, group: 4}, warps: 32, stages: 3, options: {grf_mode: "256"}}
      - {tiles: {m: 64, n: 128, k: 16, group: 4}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 64, n: 64, k: 32, group: 4}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 32, n: 64, k: 32, group: 1}, warps: 8, stages: 2, options: {grf_mode: "256"}}
    source: derived from xe-gemm, with tiles small enough for IEEE products, which run on the vector units

  - id: xe-gemm-without-dpas
    kind: gemm
    devices: {vendor: xpu, lacks: [matrix_units]}
    min_warps: 8
    seeds:
      - {tiles: {m: 64, n: 64, k: 16, group: 4}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 64, n: 64, k: 16, group: 4}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 32, n: 64, k: 16, group: 4}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 32, n: 32, k: 32, group: 4}, warps: 8, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 16, n: 32, k: 16, group: 1}, warps: 8, stages: 2, options: {grf_mode: "256"}}
    source: derived from https://github.com/intel/intel-xpu-backend-for-triton/issues/3449

  - id: xe-conv
    kind: conv
    devices: {vendor: xpu}
    min_warps: 4
    seeds:
      - {tiles: {m: 128, n: 128, k: 32}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 64, n: 128, k: 32}, warps: 16, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 256, n: 128, k: 32}, warps: 32, stages: 2, options: {grf_mode: "256"}}
      - {tiles: {m: 64, n: 128, k: 16}, warps: 8, stages: 2, options: {grf_mode: "256"}}
    source: derived from xe-gemm, with smaller tiles, since gathered patches need registers for their addresses

  - id: xe-elementwise
    kind: elementwise
    devices: {vendor: xpu}
    seeds:
      - {tiles: {block: 2048}, warps: 8}
      - {tiles: {block: 4096}, warps: 16}
      - {tiles: {block: 1024}, warps: 8}
      - {tiles: {block: 512}, warps: 4}
    source: derived, for 4 to 8 elements a lane

  - id: xe-row
    kind: row
    devices: {vendor: xpu}
    seeds:
      - {tiles: {block: 1024}, warps: 4}
      - {tiles: {block: 1024}, warps: 8}
      - {tiles: {block: 2048}, warps: 4}
      - {tiles: {block: 4096}, warps: 4}
    source: derived from intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/fused_softmax.py
