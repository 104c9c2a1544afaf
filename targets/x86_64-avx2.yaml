name: x86_64-avx2
description: Intel from Haswell, AMD from Zen
triple: x86_64-unknown-linux-gnu
cpu: x86-64-v3
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04
