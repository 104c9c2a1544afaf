name: wasm32-simd128
description: WebAssembly with 128-bit SIMD
triple: wasm32-unknown-unknown
cpu: mvp
features: [+simd128, +nontrapping-fptoint, +sign-ext]
core: out-of-order
l1_cache_bytes: 32768
l2_cache_bytes: 262144
runs_on: ubuntu-24.04
