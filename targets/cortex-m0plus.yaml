name: cortex-m0plus
description: Cortex-M0+ such as the RP2040, bare metal, soft float
triple: thumbv6m-none-eabi
cpu: cortex-m0plus
core: in-order
l1_cache_bytes: 0
l2_cache_bytes: 0
runs_on: ubuntu-24.04
