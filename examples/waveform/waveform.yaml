# Tells a sine, a square wave, a sawtooth and noise apart, from 32 samples. train.py made the weights.
name: waveform
version: 1.0.0
targets: [x86_64-sse2, x86_64-avx2, aarch64-neon]

programs:
  classify:
    cpp_class: waveform::Classifier
    inputs:
      samples: {dtype: f32, shape: [32]}
    constants:
      w1: weights/w1.npy
      b1: weights/b1.npy
      w2: weights/w2.npy
      b2: weights/b2.npy
      w3: weights/w3.npy
      b3: weights/b3.npy
    steps:
      product1: {op: matmul, args: [samples, w1]}
      sum1: {op: add, args: [product1, b1]}
      hidden1: {op: relu, args: [sum1]}
      product2: {op: matmul, args: [hidden1, w2]}
      sum2: {op: add, args: [product2, b2]}
      hidden2: {op: relu, args: [sum2]}
      product3: {op: matmul, args: [hidden2, w3]}
      logits: {op: add, args: [product3, b3]}
      probabilities: {op: softmax, args: [logits]}
    outputs: [probabilities]
