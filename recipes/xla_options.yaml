# What XLA's CPU options do to one product. The tables show the option sets side by side.
name: xla_options
version: 1.0.0

targets: [x86_64-avx2, aarch64-neon]

option_sets:
  # orch's planner chooses.
  planned: {}

  # The tile that XLA uses on every CPU: 11 rows, 9 steps of K, 1 vector.
  xla_tile:
    xla_force_enable_experimental_llvm_ir_gemm:
    xla_llvm_ir_gemm_tile_size: 11:9:1*vectwidth

  # The settings of XLA's GEBP emitter.
  xla_gebp:
    force_tiled_gemm: true
    max_vectorization_width: 8
    min_vectorization_width: 4
    k_tiling_factor: 8

  size: {xla_cpu_optimize_for_size: true}

kernels:
  square: {op: gemm, m: 32, n: 32, k: 32}
  ragged: {op: gemm, m: 23, n: 29, k: 17}
