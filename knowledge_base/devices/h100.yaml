version: 1
name: h100
title: NVIDIA H100 SXM
vendor: cuda
family: hopper
product: "H100"
pci_ids: []
cores: 132
l2_bytes: 50 MiB
memory_bytes: 80 GiB
bandwidth: 3350 GB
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
  NVIDIA's published H100 SXM figures, dense; those for types other than fp16 are unconfirmed
