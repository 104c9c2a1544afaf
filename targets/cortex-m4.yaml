name: cortex-m4
description: Cortex-M4F, bare metal, hard float
triple: thumbv7em-none-eabihf
cpu: cortex-m4
runs_on: ubuntu-24.04
