name: cortex-m4
description: Cortex-M4F, bare metal, hard float
triple: thumbv7em-none-eabihf
cpu: cortex-m4
core: in-order
l1_cache_bytes: 0
l2_cache_bytes: 0
runs_on: ubuntu-24.04
