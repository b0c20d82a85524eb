# Registers, shared memory and block sizes.
version: 1
constraints:
  - id: shared-memory-limit
    topics: [launch]
    text: A program's shared memory is at most 128 KB on Xe2 and Max, 64 KB on an A770 and 227 KB on Hopper.
    mend: Use smaller tiles or fewer stages.
    check:
      severity: error
      when: {shared_bytes: {above: max_shared_bytes}}
      cause: it needs $shared_bytes bytes of shared memory, and the device has $max_shared_bytes.
    source: intel/compute-runtime, shared/source, hw_info_bmg.cpp, hw_info_pvc.cpp and hw_info_dg2.cpp; NVIDIA's published Hopper figures

  - id: staged-operands-fit
    topics: [launch]
    devices: {vendor: cuda}
    text: A dot loop keeps about num_stages x (BLOCK_M + BLOCK_N) x BLOCK_K operands in shared memory (derived).
    mend: Lower num_stages or the K tile until they fit.
    check:
      severity: error
      when: {estimated_shared_bytes: {above: max_shared_bytes}}
      cause: >-
        its staged dot operands need an estimated $estimated_shared_bytes bytes of shared memory, and the
        device has $max_shared_bytes.
    source: compiling dot loops for sm_90 with Triton 3.6

  - id: accumulator-fits-registers
    topics: [matrix-units, fusion]
    text: >-
      A warp holds BLOCK_M x BLOCK_N / num_warps fp32 accumulators, which should take at most half of its
      registers (derived). That is 2048 on Xe2 and Max with grf_mode='256', 1024 with '128' or on an A770,
      and 4096 on Hopper with up to 8 warps.
    mend: Add warps or shrink the tile.
    check:
      severity: warning
      when: {accumulator_percent: {above: 50}}
      cause: a dot's result takes $accumulator_percent% of each warp's registers, so it is likely to spill.
    source: derived from intel/intel-xpu-backend-for-triton, benchmarks/triton_kernels_benchmark/gemm_benchmark.py

  - id: register-spills
    topics: [launch]
    text: Registers that spill go to memory, and on Intel GPUs a large spill fails the build.
    mend: Add warps, shrink the tile, or keep fewer tiles alive at once.
    check:
      severity: warning
      when: {spill_bytes: {above: 0}}
      cause: the compiler spills $spill_bytes bytes of registers.
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/driver.c; https://github.com/intel/intel-xpu-backend-for-triton/issues/3449

  - id: block-element-limit
    topics: [memory]
    text: A block's sides are powers of two, and it holds at most 2^20 elements.
    mend: Use a smaller block, and loop.
    check:
      severity: error
      when: {largest_block: {above: 1048576}}
      cause: it has a block of $largest_block elements, and Triton allows 1048576.
    lint: error
    source: triton-lang/triton, python/triton/_utils.py

  - id: oversized-row-block
    topics: [memory]
    devices: {vendor: xpu}
    text: A row held whole in a block of 131072 elements overflows scratch memory, with an opaque driver error.
    mend: Cap the block at about 4096 elements and loop over the row.
    check:
      severity: error
      when: {largest_block: {above: 131071}, dot_count: {below: 1}}
      cause: its block of $largest_block elements is of a size that overflows the device's scratch memory.
    lint: error
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/3777 and https://github.com/intel/intel-xpu-backend-for-triton/issues/6872

  - id: uncapped-row-block
    devices: {vendor: xpu}
    text: A block that grows with the row overflows scratch memory once rows are as long as a vocabulary.
    mend: Cap the block and loop over the row, or refuse long rows.
    lint: note
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/3777

  - id: block-fits-registers
    topics: [fusion]
    text: A block of more than 2048 elements a warp leaves few registers for anything else (derived).
    mend: Add warps, or loop over smaller blocks.
    check:
      severity: warning
      when: {block_per_warp: {above: 2048}, dot_count: {below: 1}}
      cause: each warp holds $block_per_warp elements of one block, so it is likely to spill.
    source: derived from the register sizes in the device profiles
