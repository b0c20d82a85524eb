version: 1
name: h200
title: NVIDIA H200 SXM
vendor: cuda
family: hopper
product: "H200"
pci_ids: []
cores: 132
l2_bytes: 60 MiB  # as the driver reports it
memory_bytes: 141 GB
bandwidth: 4800 GB
tflops:
  float16: 989
  bfloat16: 989
  float32: 495  # tf32
  float8: 1979
  int8: 1979
  vector: 67
has_fp64: true
has_block_io: true
has_matrix_units: true
shared_bytes: 227 KiB
max_warps: 32
max_work_items: 1024
min_dot_n: 1
warp_register_bytes: 32 KiB
core_register_bytes: 256 KiB
source: >-
  NVIDIA's published H200 SXM figures, dense; those for types other than fp16 are unconfirmed
