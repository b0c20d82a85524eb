version: 1
name: lunar-lake
title: Intel Lunar Lake (Arc 140V)
vendor: xpu
family: xe2
product: "140V"
pci_ids: [0x64A0, 0x6420, 0x64B0]
ocloc_name: lnl-m
cores: 8
l2_bytes: 8 MiB  # unconfirmed
memory_bytes: 16 GiB  # unconfirmed: shared with the host, so it varies by machine
bandwidth: 136 GB  # unconfirmed
tflops:
  float16: 33.6  # derived: 2048 a clock a core at 2.05 GHz
  bfloat16: 33.6
  float32: 16.8  # derived: tf32 at half of fp16
  float8: 33.6  # widened to fp16
  int8: 67.2  # derived: twice fp16
  vector: 4.2  # derived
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
  https://chipsandcheese.com/p/lunar-lakes-igpu-debut-of-intels (cores);
  StarBeat/cpu-gpu-arch, gpu/Intel-Xe2.md (rates a core);
  intel/compute-runtime, shared/source/dll/devices/devices_base.inl and hw_info_lnl.cpp (ids, limits)
