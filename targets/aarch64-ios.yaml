name: aarch64-ios
description: Every iPhone and iPad that runs iOS 12
triple: arm64-apple-ios12
cpu: apple-a7
core: out-of-order
l1_cache_bytes: 65536
l2_cache_bytes: 524288  # one core's share
runs_on: ubuntu-24.04-arm
