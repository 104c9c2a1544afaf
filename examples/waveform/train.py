"""Trains the classifier on synthetic signals, and writes weights/*.npy. Needs only numpy."""

from itertools import pairwise
from pathlib import Path

import numpy as np

CLASSES = ("sine", "square", "sawtooth", "noise")
WIDTHS = (32, 48, 24, len(CLASSES))
STEPS = 6000
BATCH = 128


def signals(random, count):
    """Windows of one to three periods, with any phase and some noise; and their classes."""
    labels = random.integers(len(CLASSES), size=count)
    periods, start = random.uniform(1, 3, (count, 1)), random.uniform(0, 1, (count, 1))
    phase = (start + periods * np.arange(WIDTHS[0]) / WIDTHS[0]) % 1
    shapes = [
        np.sin(2 * np.pi * phase),
        np.where(phase < 0.5, 1.0, -1.0),
        2 * phase - 1,
        random.uniform(-1, 1, phase.shape),
    ]
    clean = np.choose(labels[:, None], shapes) * random.uniform(0.5, 1, (count, 1))
    return clean + random.normal(0, 0.03, clean.shape), labels


def forward(layers, x):
    """The input of each layer, and the probabilities."""
    inputs = [x]
    for w, b in layers[:-1]:
        inputs.append(np.maximum(inputs[-1] @ w + b, 0))
    logits = inputs[-1] @ layers[-1][0] + layers[-1][1]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return inputs, odds / odds.sum(axis=1, keepdims=True)


def gradients(layers, x, labels):
    """Of the mean cross-entropy, in the order w1, b1, w2, b2..."""
    inputs, probabilities = forward(layers, x)
    delta = (probabilities - np.eye(len(CLASSES))[labels]) / len(x)
    found = []
    for (w, _), given in zip(reversed(layers), reversed(inputs), strict=True):
        found[:0] = [given.T @ delta, delta.sum(axis=0)]
        delta = (delta @ w.T) * (given > 0)
    return found


def train(random):
    """Adam, with a rate that falls to zero, on fresh signals at each step."""
    layers = [(random.normal(0, (2 / m) ** 0.5, (m, n)), np.zeros(n)) for m, n in pairwise(WIDTHS)]
    state = [(p, np.zeros_like(p), np.zeros_like(p)) for layer in layers for p in layer]
    for step in range(1, STEPS + 1):
        rate = 0.01 * (1 - step / STEPS) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        found = gradients(layers, *signals(random, BATCH))
        for (parameter, mean, square), gradient in zip(state, found, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            parameter -= rate * mean / (np.sqrt(square) + 1e-8)
    return layers


def main():
    random = np.random.default_rng(0)
    layers = train(random)
    folder = Path(__file__).with_name("weights")
    folder.mkdir(exist_ok=True)
    for number, (w, b) in enumerate(layers, 1):
        np.save(folder / f"w{number}.npy", w.astype(np.float32))
        np.save(folder / f"b{number}.npy", b.astype(np.float32))
    x, labels = signals(random, 10_000)
    right = forward(layers, x)[1].argmax(axis=1) == labels
    print(f"{right.mean():.1%} right, of {len(x)} fresh signals")


if __name__ == "__main__":
    main()
