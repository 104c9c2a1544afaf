name: x86_64-sse2
description: Every 64-bit x86 CPU
triple: x86_64-unknown-linux-gnu
cpu: x86-64
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04
