# Masks, offsets and tensor descriptors.
version: 1
constraints:
  - id: masked-load-needs-fill
    topics: [memory, fusion]
    text: Masked lanes of a load without `other` are undefined, and have differed between CUDA and XPU.
    mend: State `other` wherever those lanes reach a reduction, a dot or an index.
    check:
      severity: warning
      when: {feature: {one_of: [masked_load_without_fill]}}
      cause: a masked load gives no fill value, so its masked lanes are undefined.
    lint: warning
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/1125

  - id: mask-every-store
    topics: [memory]
    text: The last block is partial at most sizes, for side outputs as well.
    mend: Round grids up with triton.cdiv, and mask every store.
    lint: warning
    source: https://github.com/bitsandbytes-foundation/bitsandbytes/issues/2042

  - id: offsets-wrap-at-32-bits
    topics: [memory]
    text: Program ids and small integer arguments are int32, so their product wraps at 2^31 elements.
    mend: Widen the index with .to(tl.int64) before multiplying it by a stride.
    lint: warning
    source: https://github.com/fla-org/flash-linear-attention/pull/1082

  - id: narrow-offsets
    text: An offset made from a program id and a stride is int32, and wraps once a tensor has 2^31 elements.
    mend: If tensors can be that large, widen the program id with .to(tl.int64).
    lint: note
    source: https://github.com/fla-org/flash-linear-attention/pull/1082

  - id: strides-are-assumed
    text: A kernel that is given no strides misreads a view, such as every second row of a tensor.
    mend: Pass the strides, call .contiguous(), or assert is_contiguous().
    lint: note
    source: https://github.com/bitsandbytes-foundation/bitsandbytes/pull/1902

  - id: addresses-are-unsigned
    topics: [memory]
    devices: {vendor: xpu}
    text: Device addresses can exceed 2^63.
    mend: Keep tables of data_ptr() values in uint64.
    lint: error
    source: https://github.com/sgl-project/sglang/issues/35047

  - id: tiles-on-first-grid-axis
    topics: [memory, scheduling]
    devices: {vendor: xpu}
    text: Axis 0 of the grid is dispatched fastest, so its programs share the cache.
    mend: Put tiles on axis 0, and the batch or expert on a later one.
    source: intel/intel-xpu-backend-for-triton, .github/README.md

  - id: descriptor-pitch-alignment
    topics: [descriptors]
    text: >-
      A descriptor's base and row pitch are multiples of 16 bytes. Nothing checks a pitch given at run time;
      a pitch of 52 bytes has returned garbage on a B580.
    mend: Check base and pitch on the host, and fall back to masked pointers.
    check:
      severity: error
      when: {descriptor_pitch: {not_multiple_of: 16}}
      cause: a descriptor's rows are $descriptor_pitch bytes apart, which is no multiple of 16.
    lint: warning
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/8154; triton-lang/triton, python/triton/tools/tensor_descriptor.py

  - id: descriptor-pitch-range
    topics: [descriptors]
    devices: {vendor: xpu, has: [block_io]}
    text: 2D block loads need a row pitch of at least 64 bytes.
    mend: Check the pitch on the host, and fall back to masked pointers.
    check:
      severity: error
      when: {descriptor_pitch: {below: 64}}
      cause: a descriptor's rows are $descriptor_pitch bytes apart, and 2D block loads need 64.
    source: intel/intel-xpu-backend-for-triton, .claude/reference/operations-reference.md; https://github.com/intel/intel-xpu-backend-for-triton/issues/8154

  - id: descriptor-pitch-limit
    topics: [descriptors]
    devices: {vendor: xpu, has: [block_io]}
    text: 2D block loads take a pitch of at most 2^24 bytes, and at most 2^24 rows.
    mend: Use masked pointers for anything larger.
    check:
      severity: error
      when: {descriptor_pitch: {above: 16777216}}
      cause: a descriptor's rows are $descriptor_pitch bytes apart, and 2D block loads allow 16777216.
    source: intel/intel-xpu-backend-for-triton, .claude/reference/operations-reference.md

  - id: descriptor-layout
    topics: [descriptors]
    text: >-
      A descriptor's last stride is exactly 1, its block's last side spans at least 16 bytes, and its shape
      is held as int32. It pads loads with zeros, which is wrong for a maximum.
    mend: >-
      Write the last stride as the literal 1. For a transposed operand, describe the real layout and
      transpose the loaded tile.
    lint: warning
    source: intel/intel-xpu-backend-for-triton, python/triton/language/semantic.py and .github/README.md

  - id: one-matrix-a-descriptor
    topics: [descriptors]
    text: >-
      A descriptor flattened over batches lets a ragged last tile reach into the next batch (derived), and a
      3D one with constant padded strides has given wrong results on XPU.
    mend: Make a 2D descriptor, with the batch's offset added to its base.
    lint: warning
    source: https://github.com/intel/intel-xpu-backend-for-triton/issues/7464

  - id: descriptors-need-scratch
    topics: [descriptors]
    devices: {vendor: cuda}
    text: A descriptor made inside a kernel lives in memory that the host provides.
    mend: Call triton.set_allocator before the launch.
    source: triton-lang/triton, python/triton/runtime/_allocation.py

  - id: no-block-io
    topics: [descriptors]
    devices: {lacks: [block_io]}
    text: This device has no 2D block loads, so descriptors become ordinary loads.
    mend: Keep masked pointers.
    source: intel/compute-runtime, shared/source/helpers/compiler_product_helper_before_xe_hpc.inl
