# Finds the stored embeddings that are most like a query. They are int8, and the scores exact int32.
name: search
version: 1.0.0

targets: # from a server to a microcontroller, all with the same answers
  - x86_64-sse2
  - x86_64-avx2
  - x86_64-avx512
  - x86_64-avx512vnni
  - x86_64-auto
  - x86_64-macos
  - x86_64-windows
  - aarch64-neon
  - aarch64-dotprod
  - aarch64-sve256
  - aarch64-sve512
  - aarch64-auto
  - aarch64-macos
  - aarch64-ios
  - aarch64-android
  - aarch64-windows
  - armv7-neon
  - riscv64-rvv
  - riscv32-imc
  - cortex-m0plus
  - cortex-m4
  - cortex-m7
  - cortex-m55
  - wasm32-simd128

kernels:
  # scores[16] = stored[16][64] * query[64]
  one: {op: gemv, dtype: i8, m: 16, k: 64}

  # Eight queries at once. search_many_pack_b arranges the stored rows beforehand.
  many: {op: gemm, dtype: i8, m: 8, n: 16, k: 64, trans_b: true, packed_b: true}
