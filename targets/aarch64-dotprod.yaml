name: aarch64-dotprod
description: Cortex-A55, A76, Neoverse N1 and later
triple: aarch64-unknown-linux-gnu
cpu: generic
features: [+dotprod]
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04-arm
