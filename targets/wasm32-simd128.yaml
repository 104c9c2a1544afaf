name: wasm32-simd128
description: WebAssembly with 128-bit SIMD
triple: wasm32-unknown-unknown
cpu: mvp
features: [+simd128, +nontrapping-fptoint, +sign-ext]
runs_on: ubuntu-24.04
