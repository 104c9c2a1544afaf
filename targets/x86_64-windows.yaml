name: x86_64-windows
description: Windows with AVX2, for MSVC and clang-cl
triple: x86_64-pc-windows-msvc
cpu: x86-64-v3
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04
