name: aarch64-neon
description: Every 64-bit ARM CPU that runs Linux
triple: aarch64-unknown-linux-gnu
cpu: generic
features: [+neon]
runs_on: ubuntu-24.04-arm
