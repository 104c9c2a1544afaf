# A Kalman filter that tracks a drone at 50 Hz, from its accelerometer and a position fix.
# The state is the position and the velocity, in three axes.
name: control
version: 1.0.0

targets:
  - x86_64-avx2 # the simulator
  - {name: pi4, base: aarch64-neon, cpu: cortex-a72} # the companion computer
  - cortex-m4 # the flight controller
  - {name: zynq, base: armv7-neon, option_sets: [size]} # the ground station's FPGA board

option_sets:
  speed: {}
  size: {optimize_for_size: true}

programs:
  kalman:
    inputs:
      u: {shape: [3], domain: [-20, 20]} # acceleration, m/s^2
      z: {shape: [3], domain: [-100, 100]} # measured position, m
    state:
      x: {shape: [6], next: estimate}
      p: {shape: [6, 6], next: covariance, initial: p0, domain: spd}
    constants: # Their zeros and ones cost nothing, where skipping them is faster.
      f: # how the state moves in one step
        - [1, 0, 0, 0.02, 0, 0]
        - [0, 1, 0, 0, 0.02, 0]
        - [0, 0, 1, 0, 0, 0.02]
        - [0, 0, 0, 1, 0, 0]
        - [0, 0, 0, 0, 1, 0]
        - [0, 0, 0, 0, 0, 1]
      b: # what an acceleration adds to it
        - [0.0002, 0, 0]
        - [0, 0.0002, 0]
        - [0, 0, 0.0002]
        - [0.02, 0, 0]
        - [0, 0.02, 0]
        - [0, 0, 0.02]
      h: # what is measured
        - [1, 0, 0, 0, 0, 0]
        - [0, 1, 0, 0, 0, 0]
        - [0, 0, 1, 0, 0, 0]
      q: # the noise of one step
        - [0.0001, 0, 0, 0.0002, 0, 0]
        - [0, 0.0001, 0, 0, 0.0002, 0]
        - [0, 0, 0.0001, 0, 0, 0.0002]
        - [0.0002, 0, 0, 0.004, 0, 0]
        - [0, 0.0002, 0, 0, 0.004, 0]
        - [0, 0, 0.0002, 0, 0, 0.004]
      r: # the noise of a measurement
        - [0.25, 0.05, 0]
        - [0.05, 0.25, 0]
        - [0, 0, 1]
      p0: # how little is known after a reset
        - [100, 0, 0, 0, 0, 0]
        - [0, 100, 0, 0, 0, 0]
        - [0, 0, 100, 0, 0, 0]
        - [0, 0, 0, 4, 0, 0]
        - [0, 0, 0, 0, 4, 0]
        - [0, 0, 0, 0, 0, 4]
    steps:
      # Predict: x = F x + B u, and P = F P F' + Q.
      fx: {op: matmul, args: [f, x]}
      bu: {op: matmul, args: [b, u]}
      x_prior: {op: add, args: [fx, bu]}
      fp: {op: matmul, args: [f, p]}
      ft: {op: transpose, args: [f]}
      fpf: {op: matmul, args: [fp, ft], symmetric: true}
      p_prior: {op: add, args: [fpf, q]}
      # The gain K, transposed, from S K' = H P, where S = H P H' + R.
      hp: {op: matmul, args: [h, p_prior]}
      ht: {op: transpose, args: [h]}
      hph: {op: matmul, args: [hp, ht], symmetric: true}
      s: {op: add, args: [hph, r]}
      kt: {op: solve, args: [s, hp], assume: spd}
      # Correct: x += K (z - H x), and P -= K H P.
      hx: {op: matmul, args: [h, x_prior]}
      innovation: {op: sub, args: [z, hx]}
      correction: {op: matmul, args: [innovation, kt]}
      estimate: {op: add, args: [x_prior, correction]}
      k: {op: transpose, args: [kt]}
      khp: {op: matmul, args: [k, hp], symmetric: true}
      covariance: {op: sub, args: [p_prior, khp]}
    outputs: [estimate, covariance]

kernels:
  # thrust = gain * error + hover, for 4 motors. Column-major is Eigen's default.
  feedback: {op: gemv, dtype: f32, layout: col, m: 4, k: 6, addend: true}
