# Warps, register modes and launch options.
version: 1
constraints:
  - id: warps-power-of-two
    topics: [launch]
    text: num_warps is a power of two.
    mend: Use 1, 2, 4, 8, 16 or 32 warps.
    check:
      severity: error
      when: {num_warps: {power_of_two: false}}
      cause: num_warps is $num_warps, which is no power of two.
    lint: error
    source: triton-lang/triton, third_party/nvidia/backend/compiler.py; intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py

  - id: warp-limit
    topics: [launch]
    text: A program has at most 64 warps on Intel GPUs and 32 on NVIDIA's.
    mend: Lower num_warps to that limit.
    check:
      severity: error
      when: {num_warps: {above: max_warps}}
      cause: num_warps is $num_warps, and the device allows $max_warps.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py and python/triton/compiler/compiler.py

  - id: work-group-limit
    topics: [launch]
    devices: {vendor: xpu}
    text: >-
      num_warps times the warp's width is at most 1024. The width is 32 by default; a kernel whose dots
      use DPAS always gets 16, whatever warp_size says.
    mend: Use at most 32 warps, or pass warp_size=16 with 64.
    check:
      severity: error
      when: {work_items: {above: max_work_items}}
      cause: its warps make $work_items work-items, and the device allows $max_work_items.
    lint: error
    source: intel/intel-xpu-backend-for-triton, python/triton/compiler/compiler.py and third_party/intel/lib/TritonAnnotateModule/TritonAnnotateModule.cpp

  - id: sub-group-width
    topics: [launch]
    devices: {families: [xe2, xe-hpc]}
    text: A warp is a sub-group, 16 or 32 lanes wide.
    mend: Pass warp_size=16, or leave it out for 32.
    check:
      severity: error
      when: {warp_size: {none_of: [16, 32]}}
      cause: warp_size is $warp_size, which the device lacks.
    lint: error
    source: https://github.com/intel/torch-xpu-ops/issues/5193 and https://github.com/intel/torch-xpu-ops/issues/3888

  - id: grf-mode-values
    topics: [launch]
    devices: {vendor: xpu}
    text: >-
      grf_mode sets a warp's registers. It is a launch keyword or an item of a triton.Config's dict; the
      kernel needs no such parameter, and a default in its signature has no effect. Only 'default'
      rebuilds with 256 registers after a spill.
    mend: Give one of the strings '128', '256', 'auto' or 'default'.
    check:
      severity: error
      when: {grf_mode: {none_of: ["128", "256", auto, default]}}
      cause: grf_mode is $grf_mode, which this Triton refuses for this device.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py and driver.c; https://github.com/linkedin/Liger-Kernel/pull/1016

  - id: grf-mode-values-before-3-6
    topics: [launch]
    devices: {vendor: xpu}
    triton: "<3.6"
    text: Before Triton 3.6 the register modes have other names, and an unknown one is silently ignored.
    mend: Give 'small', 'large', 'auto' or 'default', or upgrade Triton.
    check:
      severity: warning
      when: {grf_mode: {none_of: [small, large, auto, default]}}
      cause: grf_mode is $grf_mode, which this Triton ignores.
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py at its tags 3.1 to 3.5

  - id: large-grf-warp-limit
    topics: [launch]
    devices: {vendor: xpu}
    triton: ">=3.1"
    text: With 256 registers a core runs half as many threads, so a program has at most 32 warps.
    mend: Use 32 warps, or grf_mode='128'.
    check:
      severity: error
      when: {grf_mode: {one_of: ["256", large]}, num_warps: {above: 32}}
      cause: grf_mode $grf_mode cannot serve $num_warps warps.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/compiler.py

  - id: pin-small-grf-at-64-warps
    topics: [launch]
    devices: {vendor: xpu}
    text: A 64-warp kernel that the compiler moves to 256 registers cannot be launched.
    mend: Pass grf_mode='128' whenever num_warps is 64.
    check:
      severity: error
      when: {num_warps: {above: 32}, grf_mode: {one_of: [default, auto]}}
      cause: it has $num_warps warps and grf_mode $grf_mode, so a spill would make it unlaunchable.
    lint: error
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/7450

  - id: foreign-options-on-xpu
    topics: [launch]
    devices: {vendor: xpu}
    text: Another back end's launch keyword, such as maxnreg or launch_pdl, raises KeyError (derived).
    mend: Remove it, or pass it on its own vendor's GPU alone. The nearest thing to maxnreg is grf_mode.
    check:
      severity: error
      when:
        option:
          one_of: [maxnreg, launch_pdl, ptx_version, ptx_options, threads_per_warp, waves_per_eu, matrix_instr_nonkdim, kpack]
      cause: it is launched with $option, which Intel's back end does not know.
    lint: error
    source: intel/intel-xpu-backend-for-triton, python/triton/runtime/jit.py and third_party/intel/backend/compiler.py

  - id: foreign-options-on-cuda
    topics: [launch]
    devices: {vendor: cuda}
    text: Another back end's launch keyword, such as grf_mode, raises KeyError.
    mend: Remove it, or pass it on its own vendor's GPU alone.
    check:
      severity: error
      when: {option: {one_of: [grf_mode, threads_per_warp, waves_per_eu, matrix_instr_nonkdim, kpack]}}
      cause: it is launched with $option, which NVIDIA's back end does not know.
    lint: error
    source: triton-lang/triton, python/triton/runtime/jit.py and third_party/nvidia/backend/compiler.py

  - id: single-cta
    topics: [launch]
    devices: {vendor: xpu}
    text: "Intel GPUs have no clusters: the launcher ignores num_ctas, and the lowering asserts that it is 1."
    mend: Remove num_ctas.
    check:
      severity: error
      when: {num_ctas: {above: 1}}
      cause: num_ctas is $num_ctas, and Intel's back end supports only 1.
    lint: error
    source: intel/intel-xpu-backend-for-triton, third_party/intel/backend/driver.c and lib/TritonIntelGPUToLLVM/LoadStoreOpToLLVM.cpp

  - id: stages-prefetch-dot-operands
    topics: [launch]
    devices: {vendor: xpu, has: [block_io]}
    text: >-
      num_stages is how far ahead block loads that feed a dot are prefetched into the cache; 1 turns that
      off. It uses no shared memory, and should change nothing in a kernel without a dot (derived).
    mend: Try 2 to 4 for dot loops, and leave it alone elsewhere.
    source: intel/intel-xpu-backend-for-triton, third_party/intel/lib/TritonIntelGPUTransforms/Pipeliner/MatmulLoopPipeline.cpp
