name: armv7-neon
description: 32-bit Cortex-A with NEON, hard float
triple: armv7-unknown-linux-gnueabihf
cpu: cortex-a9
features: [+neon]
runs_on: ubuntu-24.04
