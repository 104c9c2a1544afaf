# One ADMM iteration for: minimise u'Hu/2 + (F state)'u, with -limits <= C u <= limits.
# make.py writes the matrices.
name: mpc
version: 1.0.0
targets: [x86_64-sse2, aarch64-neon, cortex-m4]

programs:
  iterate:
    inputs:
      cart: {shape: [2], domain: [-5, 5]} # position and velocity
    state: # Kept from one control period to the next, they are its warm start.
      z: {shape: [23], next: z_next}
      y: {shape: [23], next: y_next}
    constants:
      h: h.npy
      f: f.npy
      c: c.npy
      limits: limits.npy
      rho: 2
    steps:
      # These depend on constants alone, so they are computed and factored at build time.
      ct: {op: transpose, args: [c]}
      ctc: {op: matmul, args: [ct, c]}
      penalty: {op: mul, args: [ctc, rho]}
      system: {op: add, args: [h, penalty]}
      lowest: {op: neg, args: [limits]}
      # The best plan, given the penalty.
      gap: {op: sub, args: [z, y]}
      pull: {op: matmul, args: [ct, gap]}
      scaled: {op: mul, args: [pull, rho]}
      slope: {op: matmul, args: [f, cart]}
      right: {op: sub, args: [scaled, slope]}
      plan: {op: solve, args: [system, right], assume: spd}
      # The nearest values within the limits, and what is left over.
      cu: {op: matmul, args: [c, plan]}
      wanted: {op: add, args: [cu, y]}
      z_next: {op: clip, args: [wanted, lowest, limits]}
      y_next: {op: sub, args: [wanted, z_next]}
      # The first of z is the plan's first force, and is always within its limit.
      force: {op: slice, args: [z_next], ends: [1]}
    outputs: [force, plan]
