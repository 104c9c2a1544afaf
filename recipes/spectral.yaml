# Derivatives on hexahedral spectral elements. With p points along an edge, an element's field is
# u[p][p][p], and each direction is one product with the p x p derivative matrix D.
name: spectral
version: 1.0.0

targets:
  - x86_64-avx2
  - x86_64-avx512
  - x86_64-avx512vnni
  - aarch64-neon
  - aarch64-sve256
  - aarch64-sve512
  - riscv64-rvv

kernels:
  # The slowest index: D * u[p][p*p]. A sweep gives spectral_dz_4x16x4 and so on, and
  # spectral_dz_find(m, n, k) for a solver that reads p from its input.
  dz:
    op: gemm
    dtype: f64
    sweep:
      - {m: 4, n: 16, k: 4}
      - {m: 6, n: 36, k: 6}
      - {m: 8, n: 64, k: 8}

  # The fastest index: u[p*p][p] * D'. Store D transposed once, and the product is a plain one.
  dx:
    op: gemm
    dtype: f64
    sweep:
      - {m: 16, n: 4, k: 4}
      - {m: 36, n: 6, k: 6}
      - {m: 64, n: 8, k: 8}

  # The middle index, for p = 8: D times each of the eight slices. Stride 0 shares D among them.
  dy: {op: gemm, dtype: f64, m: 8, n: 8, k: 8, batch: 8, stride_a: 0}
