version: 1
name: max-1100
title: Intel Data Center GPU Max 1100
vendor: xpu
family: xe-hpc
product: "1100"
pci_ids: [0x0BD9, 0x0BDA, 0x0BDB]
ocloc_name: pvc
cores: 56
l2_bytes: 192 MiB  # as the driver reports it; the data sheet's 108 is unconfirmed
memory_bytes: 48 GiB
bandwidth: 1228.8 GB
tflops:
  float16: 355.53
  bfloat16: 355.53
  float32: 178  # derived: tf32 at half of fp16
  float8: 355.53  # widened to fp16
  int8: 711.1  # derived: twice fp16
  vector: 22.2  # derived
has_fp64: true
has_block_io: true
has_matrix_units: true
shared_bytes: 128 KiB
max_warps: 64
max_work_items: 1024
min_dot_n: 16
warp_register_bytes: 16 KiB
core_register_bytes: 512 KiB  # derived
source: >-
  intel/intel-xpu-backend-for-triton, benchmarks/gpu_info.json;
  intel/compute-runtime, shared/source/dll/devices/devices_base.inl and hw_info_pvc.cpp (ids, limits);
  https://github.com/intel/torch-xpu-ops/issues/4117
