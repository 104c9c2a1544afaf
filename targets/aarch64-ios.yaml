name: aarch64-ios
description: Every iPhone and iPad that runs iOS 12
triple: arm64-apple-ios12
cpu: apple-a7
runs_on: ubuntu-24.04-arm
