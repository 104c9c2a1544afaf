# Mixing and spatial audio for a plug-in. A block is planar: one row of samples for each channel.
name: audio
version: 1.0.0
visibility: hidden # the plug-in exports none of these functions, and keeps only those that it calls

targets:
  - x86_64-sse2
  - x86_64-avx2
  - x86_64-auto # one library for every Linux PC; it chooses its code at the first call
  - aarch64-neon
  - aarch64-auto # likewise for ARM, from a Raspberry Pi to a server with SVE
  - armv7-neon
  - aarch64-macos
  - x86_64-macos
  - x86_64-windows
  - aarch64-windows
  - aarch64-ios
  - aarch64-android
  - wasm32-simd128

kernels:
  # stereo[2][64] = gains[2][6] * surround[6][64]
  downmix: {op: gemm, m: 2, n: 64, k: 6}

  # Third-order ambisonics to eight speakers. With beta 1, the result adds to what is on the bus.
  decode: {op: gemm, m: 8, n: 64, k: 16, beta: 1}

  # Turns a first-order sound field with the listener's head. These frames are interleaved, and
  # the host chooses how many: audio_rotate(frames, rotation, out, frame_count).
  rotate: {op: gemm, m: runtime, n: 4, k: 4}

  # One step of a reverb's feedback delay network: y = feedback * delayed + input.
  feedback: {op: gemv, m: 16, k: 16, addend: true}
