# Language features that differ between back ends and releases.
version: 1
constraints:
  - id: no-inline-ptx
    topics: [portability]
    devices: {vendor: xpu}
    text: Inline PTX is unsupported, and has given wrong numbers instead of an error.
    mend: Write the operation with triton.language.
    check:
      severity: error
      when: {feature: {one_of: [inline_ptx]}}
      cause: it contains inline PTX, which an Intel GPU cannot run.
    lint: error
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/5580

  - id: no-cuda-libdevice
    topics: [portability]
    devices: {vendor: xpu}
    text: Functions from triton.language.extra.cuda leave NVIDIA's symbols unlinked.
    mend: Use triton.language's own functions, or import libdevice from triton.language.extra.
    check:
      severity: error
      when: {feature: {one_of: [cuda_libdevice]}}
      cause: it calls CUDA's libdevice, which does not link on an Intel GPU.
    lint: error
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/6659

  - id: libdevice-gaps
    devices: {vendor: xpu}
    text: It lacks fast_tanf, rsqrt_rn, rcp64h and the four fma functions that name a rounding.
    mend: Use tan, tl.rsqrt or tl.fma, which rounds to nearest.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/language/intel/libdevice.py

  - id: no-cuda-extras
    devices: {vendor: xpu}
    text: What triton.language.extra.cuda offers beside libdevice runs on NVIDIA's GPUs alone.
    mend: >-
      Call it under `if tl.target_info.is_cuda():`. triton.language.extra.intel has globaltimer, smid,
      num_warps and num_threads.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/language/intel/

  - id: moved-maths
    text: Triton 3 has no tl.libdevice, and tl.math keeps only the commonest functions.
    mend: Use triton.language's own function, or import libdevice from triton.language.extra.
    lint: error
    source: triton-lang/triton 3.6 and 3.9, python/triton/language/math.py

  - id: removed-triton-api
    text: The file was written for an older Triton, and fails on 3.6 and later.
    mend: Use what has replaced it, or remove it.
    lint: error
    source: triton-lang/triton 3.6 and 3.9, python/triton

  - id: kernel-globals-are-constexpr
    text: The compiler refuses it, even with a tl.constexpr annotation.
    mend: Define it as NAME = tl.constexpr(value), or pass it as an argument.
    lint: error
    source: triton-lang/triton 3.6, python/triton/compiler/code_generator.py

  - id: interpreter-limits
    topics: [portability]
    text: >-
      Results must also run on Triton's interpreter, where libdevice fails and bf16 arithmetic is wrong.
      There is no tl.tanh or tl.math.tanh.
    mend: Widen bf16 to fp32 for arithmetic, and build functions from tl.exp, tl.log, tl.sigmoid and tl.erf.
    source: running Triton 3.6 to 3.9 with TRITON_INTERPRET=1; triton-lang/triton, python/triton/language/math.py

  - id: no-fp64
    topics: [portability]
    devices: {lacks: [fp64]}
    text: A single fp64 value, even a scalar, fails the build.
    mend: Keep scalars and casts in fp32. Data that is really fp64 needs another device.
    check:
      severity: error
      when: {feature: {one_of: [fp64]}}
      cause: it computes in fp64, which the device lacks.
    lint: error
    source: https://github.com/pytorch/pytorch/issues/180664

  - id: block-pointers-removed
    topics: [portability]
    triton: ">=3.9"
    text: tl.make_block_ptr no longer exists.
    mend: Use masked pointers, or tensor descriptors behind a host guard.
    check:
      severity: error
      when: {feature: {one_of: [block_pointer]}}
      cause: it uses block pointers, which this Triton has dropped.
    lint: error
    source: running Triton 3.9; https://github.com/intel/intel-xpu-backend-for-triton/issues/7557

  - id: block-pointers-deprecated
    topics: [portability]
    triton: ">=3.7.1,<3.9"
    text: tl.make_block_ptr is deprecated, and some Intel builds that call themselves 3.8.0 have dropped it.
    mend: Use masked pointers, or tensor descriptors behind a host guard.
    check:
      severity: warning
      when: {feature: {one_of: [block_pointer]}}
      cause: it uses block pointers, which are deprecated and already missing from some 3.8.0 builds.
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/7557 and https://github.com/sgl-project/sglang/pull/39381

  - id: no-warp-specialisation
    topics: [scheduling]
    devices: {vendor: xpu}
    text: Intel's compiler has no warp-specialisation pass (derived).
    mend: Remove warp_specialize.
    check:
      severity: warning
      when: {feature: {one_of: [warp_specialize]}}
      cause: it asks for warp specialisation, which Intel's compiler does not do.
    lint: warning
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py

  - id: no-16-bit-bitwise-atomics
    topics: [types, scheduling]
    devices: {vendor: xpu}
    text: >-
      Where 16-bit atomics are not native, add, max, min and exchange are emulated, and the others do not
      compile.
    mend: Apply atomics to a 32-bit buffer.
    check:
      severity: error
      when: {feature: {one_of: [atomic_16bit_bitwise]}}
      cause: it has a bitwise atomic on 16-bit data, which Intel's back end cannot emulate.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/lib/TritonIntelGPUToLLVM/LoadStoreOpToLLVM.cpp
