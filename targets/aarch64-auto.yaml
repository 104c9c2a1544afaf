name: aarch64-auto
description: Every 64-bit ARM CPU that runs Linux, with SVE or dot products where it has them
triple: aarch64-unknown-linux-gnu
variants: [aarch64-sve512, aarch64-sve256, aarch64-dotprod, aarch64-neon]
runs_on: ubuntu-24.04
