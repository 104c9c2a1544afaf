# A whole computation as one function: scales a quadrotor's 12 states, and maps them to 4 motors.
name: policy
version: 1.0.0
targets:
  - x86_64-avx2
  - aarch64-neon
  - aarch64-dotprod
  - cortex-m0plus
  - cortex-m4
  - cortex-m7
  - cortex-m55
  - riscv32-imc

programs:
  act:
    cpp_class: robot::Policy
    # The gains are inputs here, to be tuned at run time. Trained weights go in `constants`, as in
    # `gains: weights/gains.npy`, and are then packed into the library.
    inputs:
      state: {dtype: f32, shape: [12]}
      gains: {dtype: f32, shape: [12, 4]}
      hover: {dtype: f32, shape: [4]}
    steps:
      scaled: {op: mul, args: [state, 0.1]}
      feedback: {op: matmul, args: [scaled, gains]}
      demand: {op: add, args: [feedback, hover]}
      thrust: {op: sigmoid, args: [demand]}
    outputs: [thrust]
