name: aarch64-windows
description: Windows on ARM, for MSVC and clang-cl
triple: aarch64-pc-windows-msvc
cpu: generic
features: [+neon]
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04-arm
