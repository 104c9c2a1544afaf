name: aarch64-sve256
description: SVE at exactly 256 bits, as on Graviton 3
triple: aarch64-unknown-linux-gnu
cpu: generic
features: [+dotprod, +sve]
sve_vector_bits: 256
core: out-of-order
l1_cache_bytes: 65536
l2_cache_bytes: 524288
runs_on: ubuntu-24.04
