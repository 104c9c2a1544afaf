name: aarch64-android
description: arm64-v8a, from Android 5
triple: aarch64-linux-android21
cpu: generic
features: [+neon]
runs_on: ubuntu-24.04-arm
