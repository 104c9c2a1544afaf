name: riscv64-rvv
description: RV64GC Linux with RVV 1.0, at any vector length
triple: riscv64-unknown-linux-gnu
cpu: generic-rv64
features: [+v]
core: in-order
l1_cache_bytes: 32768
l2_cache_bytes: 131072
runs_on: ubuntu-24.04
