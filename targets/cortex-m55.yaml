name: cortex-m55
description: Cortex-M55 with Helium, bare metal, hard float
triple: thumbv8.1m.main-none-eabihf
cpu: cortex-m55
core: in-order
l1_cache_bytes: 0
l2_cache_bytes: 0
runs_on: ubuntu-24.04
