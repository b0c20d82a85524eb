version: 1
name: arc-b580
title: Intel Arc B580
vendor: xpu
family: xe2
product: "B580"
pci_ids: [0xE20B, 0xE209]
ocloc_name: bmg-g21
cores: 20
l2_bytes: 18 MiB  # derived: the B60's die and bus
memory_bytes: 12 GiB
bandwidth: 456 GB
tflops:
  float16: 116.74
  bfloat16: 116.74
  float32: 58.4  # derived: tf32 at half of fp16
  float8: 116.74  # widened to fp16
  int8: 233.5  # derived: twice fp16
  vector: 13.67  # at 2.67 GHz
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
  zolotukhin/zinc, docs/INTEL_GPU_REFERENCE.md (cores, memory, bandwidth, fp32);
  intel/compute-runtime, shared/source/dll/devices/devices_base.inl and hw_info_bmg.cpp (ids, limits);
  intel/intel-xpu-backend-for-triton, benchmarks/gpu_info.json (fp16);
  https://github.com/intel/intel-xpu-backend-for-triton/issues/4838
