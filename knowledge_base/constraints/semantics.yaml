# What a rewrite must preserve. No build's facts show these, so the numerics check enforces them.
version: 1
constraints:
  - id: reorder-only-linear-steps
    topics: [algebra]
    text: >-
      A sum or mean moves through linear steps only, and then counts a bias once for each term. A maximum
      moves through non-decreasing steps only; GELU, SiLU, Mish, hardswish and a scale that may be negative
      are not such steps.
    mend: Leave the order as it is unless the identity holds for every value.
    source: derived

  - id: derived-weights-stay-fresh
    topics: [algebra, waste]
    text: >-
      Weights can change between calls, and a norm folds into them only in evaluation mode. An edit through
      .data moves neither a tensor's version nor its address.
    mend: Rebuild a value derived from weights when they change, and fall back or raise in training mode.
    source: derived

  - id: drop-only-unobserved-work
    topics: [waste]
    text: >-
      A fill is needed if atomics add to the buffer or some element is never stored. A copy is needed if the
      kernel assumes dense strides, or the caller's tensor would be overwritten or returned.
    mend: Remove work only when no output, at any size or stride, can show it.
    source: https://github.com/bitsandbytes-foundation/bitsandbytes/pull/1884 and https://github.com/bitsandbytes-foundation/bitsandbytes/pull/1902

  - id: keep-the-function
    topics: [types, fusion]
    text: PyTorch's GELU is the erf form unless approximate='tanh' is given, and the two differ.
    mend: Keep the reference's form. An approximation must be accurate to the output type's rounding.
    source: pytorch/pytorch, torch/nn/functional.py

  - id: padding-stays-neutral
    topics: [fusion]
    text: After a bias or an activation, a tile's padded lanes no longer hold zero.
    mend: Reset them with tl.where just before a reduction, to 0 for a sum and -inf for a maximum.
    source: derived

  - id: programs-are-independent
    topics: [scheduling, fusion]
    text: Programs run in any order, and need not run at the same time.
    mend: Never wait for another program. Combine partial results in a second launch, before any non-linear step.
    source: derived

  - id: every-config-is-right
    topics: [autotune]
    text: >-
      The autotuner chooses by speed alone, so it prefers a config that skips work. A single tile config has
      also miscompiled on XPU while the others were right.
    mend: Compute flags such as EVEN_K from the sizes, never in a config, and derive the grid from the config.
    source: triton-lang/triton, python/triton/runtime/autotuner.py; https://github.com/intel/intel-xpu-backend-for-triton/issues/8121

  - id: prune-before-tuning
    topics: [autotune]
    text: >-
      The autotuner skips a config only when it runs out of resources or fails a static assertion or ptxas.
      An illegal option or warp count aborts the search (derived), as does a tuned name repeated at the call.
    mend: List only legal configs, and pass no tuned name at the launch.
    source: triton-lang/triton, python/triton/runtime/autotuner.py

  - id: tuning-repeats-the-kernel
    topics: [autotune]
    text: Tuning runs a kernel many times on the caller's tensors.
    mend: Name each pointer that it updates in place, or with atomics, in restore_value.
    source: triton-lang/triton, python/triton/runtime/autotuner.py
