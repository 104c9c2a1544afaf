name: aarch64-sve512
description: SVE at exactly 512 bits, as on A64FX
triple: aarch64-unknown-linux-gnu
cpu: generic
features: [+sve]
sve_vector_bits: 512
core: out-of-order
l1_cache_bytes: 65536
l2_cache_bytes: 524288
runs_on: ubuntu-24.04
