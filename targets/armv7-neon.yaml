name: armv7-neon
description: 32-bit Cortex-A with NEON, hard float
triple: armv7-unknown-linux-gnueabihf
cpu: cortex-a9
features: [+neon]
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04
