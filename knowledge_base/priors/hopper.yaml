# NVIDIA GPUs. Operands pass through shared memory, once for each stage, and four warps work as one group.
version: 1
priors:
  - id: hopper-gemm
    kind: gemm
    devices: {vendor: cuda}
    min_warps: 4
    seeds:
      - {tiles: {m: 128, n: 256, k: 64, group: 8}, warps: 8, stages: 3}
      - {tiles: {m: 128, n: 256, k: 64, group: 8}, warps: 8, stages: 4}
      - {tiles: {m: 256, n: 128, k: 64, group: 8}, warps: 8, stages: 4}
      - {tiles: {m: 128, n: 128, k: 64, group: 8}, warps: 4, stages: 3}
      - {tiles: {m: 128, n: 128, k: 64, group: 8}, warps: 4, stages: 5}
      - {tiles: {m: 128, n: 128, k: 128, group: 8}, warps: 8, stages: 3}
      - {tiles: {m: 128, n: 128, k: 32, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 64, n: 128, k: 64, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 128, n: 64, k: 128, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 64, n: 64, k: 128, group: 8}, warps: 4, stages: 6}
      - {tiles: {m: 64, n: 32, k: 128, group: 8}, warps: 4, stages: 6}
    source: the first five were measured on an H100 (Triton 3.6, fp16); the rest are derived

  - id: hopper-gemm-thin
    kind: gemm
    devices: {vendor: cuda}
    up_to_m: 128
    min_warps: 4
    seeds:
      - {tiles: {m: 128, n: 128, k: 128, group: 8}, warps: 8, stages: 3}
      - {tiles: {m: 128, n: 128, k: 64, group: 8}, warps: 4, stages: 6}
      - {tiles: {m: 128, n: 128, k: 64, group: 8}, warps: 4, stages: 3}
      - {tiles: {m: 128, n: 64, k: 128, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 64, n: 128, k: 128, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 64, n: 64, k: 128, group: 8}, warps: 4, stages: 6}
      - {tiles: {m: 64, n: 32, k: 128, group: 8}, warps: 4, stages: 6}
    source: the first two were measured on an H100 (Triton 3.6, fp16, M of 128); the rest are derived

  - id: hopper-gemm-fp32
    kind: gemm
    devices: {vendor: cuda}
    operand_bytes: 4
    min_warps: 4
    seeds:
      - {tiles: {m: 128, n: 128, k: 32, group: 8}, warps: 8, stages: 3}
      - {tiles: {m: 128, n: 128, k: 16, group: 8}, warps: 8, stages: 4}
      - {tiles: {m: 128, n: 64, k: 32, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 64, n: 128, k: 32, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 64, n: 64, k: 32, group: 8}, warps: 4, stages: 4}
      - {tiles: {m: 32, n: 32, k: 64, group: 8}, warps: 4, stages: 4}
    source: derived from hopper-gemm, with tiles small enough for IEEE products, which run on the vector units

  - id: hopper-conv
    kind: conv
    devices: {vendor: cuda}
    min_warps: 4
    seeds:
      # The cap on registers lets two programs share a core, so one's epilogue overlaps the other's loads.
      - {tiles: {m: 128, n: 128, k: 64}, warps: 8, stages: 3, options: {maxnreg: 128}}
      - {tiles: {m: 128, n: 128, k: 64}, warps: 4, stages: 3}
      - {tiles: {m: 256, n: 128, k: 64}, warps: 8, stages: 3}
    source: measured on an H100 (Triton 3.6, fp16)

  - id: hopper-conv-shallow
    kind: conv
    devices: {vendor: cuda}
    up_to_n: 128
    up_to_k: 320
    min_warps: 4
    seeds:
      # A tile is soon done, so three or more programs must share a core.
      - {tiles: {m: 128, n: 128, k: 64}, warps: 4, stages: 2, options: {maxnreg: 168}}
      - {tiles: {m: 128, n: 128, k: 32}, warps: 4, stages: 4, options: {maxnreg: 168}}
      - {tiles: {m: 128, n: 128, k: 64}, warps: 4, stages: 3}
      - {tiles: {m: 64, n: 128, k: 32}, warps: 4, stages: 3}
    source: measured on an H100 (Triton 3.6, fp16)

  - id: hopper-conv-narrow
    kind: conv
    devices: {vendor: cuda}
    up_to_n: 64
    min_warps: 4
    seeds:
      - {tiles: {m: 128, n: 64, k: 64}, warps: 4, stages: 2}
      - {tiles: {m: 128, n: 64, k: 32}, warps: 4, stages: 3}
      - {tiles: {m: 128, n: 64, k: 32}, warps: 4, stages: 1}
    source: measured on an H100 (Triton 3.6, fp16)

  - id: hopper-conv-fp32
    kind: conv
    devices: {vendor: cuda}
    operand_bytes: 4
    min_warps: 4
    seeds:
      - {tiles: {m: 64, n: 128, k: 16}, warps: 8, stages: 3}
      - {tiles: {m: 64, n: 64, k: 16}, warps: 4, stages: 3}
    source: derived from hopper-conv, with tiles small enough for IEEE products, which run on the vector units

  - id: hopper-elementwise
    kind: elementwise
    devices: {vendor: cuda}
    seeds:
      - {tiles: {block: 2048}, warps: 4}
      - {tiles: {block: 1024}, warps: 4}
      - {tiles: {block: 4096}, warps: 8}
      - {tiles: {block: 512}, warps: 4}
    source: derived, for one or two 16-byte accesses a lane

  - id: hopper-row
    kind: row
    devices: {vendor: cuda}
    seeds:
      - {tiles: {block: 2048}, warps: 4}
      - {tiles: {block: 1024}, warps: 4}
      - {tiles: {block: 4096}, warps: 4}
      - {tiles: {block: 8192}, warps: 4}
    source: derived, for 8 to 64 elements a lane
