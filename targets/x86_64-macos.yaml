name: x86_64-macos
description: Intel Macs with AVX2, from macOS 10.14
triple: x86_64-apple-macos10.14
cpu: x86-64-v3
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04
