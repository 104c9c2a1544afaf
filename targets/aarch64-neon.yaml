name: aarch64-neon
description: Every 64-bit ARM CPU that runs Linux
triple: aarch64-unknown-linux-gnu
cpu: generic
features: [+neon]
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04-arm
