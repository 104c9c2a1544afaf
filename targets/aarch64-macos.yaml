name: aarch64-macos
description: Apple silicon, from macOS 11
triple: arm64-apple-macos11
cpu: apple-m1
core: out-of-order
l1_cache_bytes: 65536  # of its smaller cores
l2_cache_bytes: 1048576  # one core's share
runs_on: ubuntu-24.04-arm
