# A guitar overdrive. make.py writes the model.
name: overdrive
version: 1.0.0
targets: [x86_64-sse2, x86_64-avx2, aarch64-neon]

programs:
  amp: {nam: overdrive.nam}
