"""Writes overdrive.nam and pluck.wav into the current folder.

The model is a WaveNet whose weights are set by design, not by training. Its one layer has two
channels, which clip the signal hard and gently. Its head mixes them, and smooths the mix.
"""

import json
import wave
from pathlib import Path

import numpy as np

RATE = 48_000
BLEND = (1.0, -0.6)
"""The taps of the filter before the clipping, from the newest. It thins out the bass."""
DRIVES, BIASES, LEVELS = (24.0, 6.0), (0.2, 0.0), (0.3, 0.25)
SMOOTHING = np.hanning(12)[1:-1] / np.hanning(12).sum()
DILATION = 8


def model():
    array = {
        "input_size": 1,
        "condition_size": 1,
        "channels": 2,
        "kernel_sizes": [len(BLEND)],
        "dilations": [DILATION],
        "activation": "Tanh",
        "head": {"out_channels": 1, "kernel_size": len(SMOOTHING), "bias": True},
    }
    # In a .nam file a filter is [made, taken, taps], and its oldest tap comes first.
    weights = [
        DRIVES,  # From the input to the two channels.
        np.multiply.outer(np.eye(2), BLEND[::-1]),
        BIASES,
        np.zeros(2),  # The input, mixed in again.
        np.zeros(2 * 2 + 2),  # The way to a next layer, of which there is none.
        np.outer(LEVELS, SMOOTHING),
        [-np.dot(LEVELS, np.tanh(BIASES))],  # So that silence stays silent.
        [1.0],  # head_scale
    ]
    return {
        "version": "0.7.0",
        "architecture": "WaveNet",
        "config": {"layers": [array], "head": None, "head_scale": 1.0},
        "weights": np.concatenate([np.ravel(each) for each in weights]).tolist(),
        "sample_rate": RATE,
    }


def pluck(seconds=1.0, pitch=110):
    time, harmonics = np.arange(int(seconds * RATE))[:, None] / RATE, np.arange(1, 9)
    partials = np.sin(2 * np.pi * pitch * harmonics * time) * np.exp(-2 * harmonics * time)
    return 0.3 * partials @ (1 / harmonics)


if __name__ == "__main__":
    Path("overdrive.nam").write_text(json.dumps(model()), "utf-8")
    with wave.open("pluck.wav", "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.rint(32767 * pluck()).astype("<i2").tobytes())
