name: aarch64-android
description: arm64-v8a, from Android 5
triple: aarch64-linux-android21
cpu: generic
features: [+neon]
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04-arm
