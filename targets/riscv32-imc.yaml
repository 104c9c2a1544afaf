name: riscv32-imc
description: RV32IMC such as the ESP32-C3, bare metal, soft float
triple: riscv32-unknown-none-elf
cpu: generic-rv32
core: in-order
l1_cache_bytes: 0
l2_cache_bytes: 0
runs_on: ubuntu-24.04
