name: cortex-m7
description: Cortex-M7 with double precision, bare metal, hard float
triple: thumbv7em-none-eabihf
cpu: cortex-m7
core: in-order
l1_cache_bytes: 16384
l2_cache_bytes: 0
runs_on: ubuntu-24.04
