# A Kalman filter and state feedback for a quadrotor: 12 states, 6 measurements, 4 motors.
name: control
version: 1.0.0

targets:
  - x86_64-avx2 # the simulator
  - {name: pi4, base: aarch64-neon, cpu: cortex-a72} # the companion computer
  - {name: zynq, base: armv7-neon, option_sets: [size]} # the flight controller

option_sets:
  speed: {}
  size: {optimize_for_size: true}

# Keys that start with x- are yours, for anchors. Column-major is Eigen's default.
x-product: &product {op: gemm, dtype: f64, layout: col}

kernels:
  # P = F * P * F' + Q in two calls; the second adds to a copy of Q.
  fp: {<<: *product, m: 12, n: 12, k: 12}
  fpft: {<<: *product, m: 12, n: 12, k: 12, trans_b: true, beta: 1}

  # P * H', for the gain.
  pht: {<<: *product, m: 12, n: 6, k: 12, trans_b: true}

  # P -= K * (P * H')'
  update: {<<: *product, m: 12, n: 12, k: 6, trans_b: true, alpha: -1, beta: 1}

  # u = gain * error + hover
  feedback: {op: gemv, dtype: f64, layout: col, m: 4, k: 12, addend: true}
