name: x86_64-avx512vnni
description: Intel from Ice Lake, AMD from Zen 4
triple: x86_64-unknown-linux-gnu
cpu: x86-64-v4
features: [+avx512vnni]
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 524288
runs_on: ubuntu-24.04
