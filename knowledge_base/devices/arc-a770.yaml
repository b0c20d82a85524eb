version: 1
name: arc-a770
title: Intel Arc A770
vendor: xpu
family: xe-hpg
product: "A770"
pci_ids: [0x56A0]
ocloc_name: dg2-g10
cores: 32
l2_bytes: 16 MiB
memory_bytes: 16 GiB  # an 8 GiB model exists
bandwidth: 560 GB  # unconfirmed
tflops:
  float16: 157.3  # derived: XMX at 2.4 GHz, which only libraries reach
  bfloat16: 157.3
  float32: 19.7  # derived: it has no tf32
  float8: 157.3  # widened to fp16
  int8: 314.6  # derived: twice fp16
  vector: 19.7  # derived
has_fp64: false
has_block_io: false
has_matrix_units: false  # it has XMX, but Triton cannot use it
shared_bytes: 64 KiB
max_warps: 64  # unconfirmed
max_work_items: 1024  # unconfirmed
min_dot_n: 8
warp_register_bytes: 8 KiB
core_register_bytes: 512 KiB  # derived
source: >-
  intel/intel-xpu-backend-for-triton, .claude/reference/hardware-reference.md;
  intel/compute-runtime, shared/source/dll/devices/devices_base.inl and hw_info_dg2.cpp (ids, limits);
  https://github.com/intel/intel-xpu-backend-for-triton/issues/3449 (no DPAS)
