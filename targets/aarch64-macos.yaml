name: aarch64-macos
description: Apple silicon, from macOS 11
triple: arm64-apple-macos11
cpu: apple-m1
runs_on: ubuntu-24.04-arm
