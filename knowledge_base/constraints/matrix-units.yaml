# What tl.dot accepts, and what keeps it on the matrix units (DPAS, on Intel's XMX engines).
version: 1
constraints:
  - id: dot-sides-power-of-two
    topics: [matrix-units]
    text: Each side of a dot's tile is a power of two.
    mend: Round the tile up, and mask the excess with zeros.
    check:
      severity: error
      when: {dot_side: {power_of_two: false}}
      cause: a dot has a side of $dot_side, which is no power of two.
    lint: error
    source: triton-lang/triton, python/triton/_utils.py

  - id: dot-minimum-n
    topics: [matrix-units]
    devices: {vendor: xpu}
    text: A dot's N is at least 16 (8 on an A770), though NVIDIA's back end accepts 1.
    mend: Pad the N tile to 16 and mask it.
    check:
      severity: error
      when: {dot_n: {below: min_dot_n}}
      cause: a dot has N = $dot_n, and the device needs $min_dot_n.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py; https://github.com/vllm-project/vllm/pull/49327

  - id: dot-tile-follows-size
    devices: {vendor: xpu}
    text: For a small size, such as a LoRA rank of 8, the dot is too narrow for Intel's back end.
    mend: Take the maximum of the tile and 16, and mask the excess.
    lint: note
    source: https://github.com/vllm-project/vllm/pull/49327

  - id: dot-minimum-k
    topics: [matrix-units]
    text: "A dot's K spans at least 32 bytes: 16 for fp16 and bf16, 8 for fp32, 32 for 8-bit types."
    mend: Raise the K tile, and mask the excess with zeros.
    check:
      severity: error
      when: {dot_k_bytes: {below: 32}}
      cause: a dot's K spans $dot_k_bytes bytes, and the matrix units need 32.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/include/Analysis/DPAS.tpp; triton-lang/triton, third_party/nvidia/backend/compiler.py

  - id: dot-minimum-k-on-cuda-3-6
    topics: [matrix-units]
    devices: {vendor: cuda}
    triton: "<3.7"
    text: This Triton wants a K of at least 16 for fp32 and fp64 too.
    mend: Raise the K tile to 16.
    check:
      severity: error
      when: {dot_k: {below: 16}}
      cause: a dot has K = $dot_k, and NVIDIA's back end needs 16.
    source: triton-lang/triton 3.6, third_party/nvidia/backend/compiler.py

  - id: dot-short-m
    topics: [matrix-units]
    devices: {vendor: xpu, has: [matrix_units]}
    text: One DPAS instruction covers up to 8 rows, and Intel's own dot test leaves out smaller tiles.
    mend: Use an M tile of at least 8.
    check:
      severity: warning
      when: {dot_m: {below: 8}}
      cause: a dot has M = $dot_m, which part-fills a DPAS instruction.
    source: intel/intel-xpu-backend-for-triton, third_party/intel/include/Analysis/DPAS.tpp

  - id: ieee-dot-disables-dpas
    topics: [types, matrix-units]
    devices: {vendor: xpu, has: [matrix_units]}
    text: One dot with input_precision='ieee', or in fp64, moves every dot of its kernel to the vector units.
    mend: Use tf32 or 16-bit operands if the stated precision allows; otherwise give that dot its own kernel.
    check:
      severity: warning
      when: {vector_dot_dtype: {one_of: [float32, float64]}}
      cause: a full-precision dot in $vector_dot_dtype takes DPAS away from the whole kernel.
    lint: warning
    source: intel/intel-xpu-backend-for-triton, third_party/intel/lib/TritonIntelGPUTransforms/AccelerateMatmul.cpp; https://github.com/intel/intel-xpu-backend-for-triton/issues/6910

  - id: dots-without-dpas
    topics: [matrix-units]
    devices: {vendor: xpu, lacks: [matrix_units]}
    text: Triton cannot use this device's matrix units. Dots unroll into multiply-adds, and spill easily.
    mend: Use tiles of about 64x64x16, 8 to 32 warps and grf_mode='256'.
    check:
      severity: warning
      when: {dot_count: {above: 0}, num_warps: {below: 8}}
      cause: its dots are unrolled over only $num_warps warps, which risks overflowing scratch memory.
    lint: warning
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/3449

  - id: fp8-dots-are-widened
    topics: [types]
    devices: {vendor: xpu}
    text: Both operands of a dot have one type. fp8 ones (e5m2, e4m3fn, e4b15) are widened to fp16 first.
    mend: Expect fp8 to save bandwidth, not arithmetic.
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py and include/Analysis/DPAS.tpp
