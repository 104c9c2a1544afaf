name: x86_64-auto
description: Every 64-bit x86 CPU, with AVX-512 or AVX2 where it has them
triple: x86_64-unknown-linux-gnu
variants: [x86_64-avx512, x86_64-avx2, x86_64-sse2]
int8_variants: [x86_64-avx512vnni]
runs_on: ubuntu-24.04
