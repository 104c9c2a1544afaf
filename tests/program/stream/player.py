"""Calls the programs of a native build in this process, as a user's code would."""

import ctypes
from itertools import pairwise

import numpy as np

from orchestrator.bench.native import Library, link_library
from orchestrator.bench.workload import allocate
from tests.support import build_programs


def players(folder, programs, target="x86_64-sse2"):
    built, manifest = build_programs(folder, target, programs)
    library = Library(link_library(built / manifest.library_file, built / "demo.so"))
    return {each.name: Player(library, each) for each in manifest.programs}


class Player:
    def __init__(self, library, record):
        self.record, self._library = record, library
        buffers = allocate(*(each.size + 1 for each in record.memories))
        self.memory = {}
        for (name, size, _), buffer in zip(record.memories, buffers, strict=True):
            buffer[:] = 0xFF
            self.memory[name] = buffer[:size]

    def pack(self, flat):
        self._call("_pack", np.array(flat, np.float32), self.memory["weights"])

    def reset(self):
        self._call("_reset", *self.memory.values())

    def call(self, *inputs):
        ports = zip(self.record.arguments, inputs, strict=True)
        inputs = [np.array(each, port.dtype.numpy_name, order="C") for port, each in ports]
        frames = (
            [inputs[0].shape[self.record.arguments[0].time_axis]] if self.record.is_stream else []
        )
        results = []
        for port in self.record.results:
            shape = [
                frames[0] if axis == port.time_axis else n for axis, n in enumerate(port.shape)
            ]
            results.append(np.full(shape, 99, port.dtype.numpy_name))
        self._call("", *inputs, *results, *frames, *self.memory.values())
        return results

    def play(self, signal, *others, cuts=()):
        """The first output for a signal, after a reset, in calls that end at these frames."""
        self.reset()
        axis, own = self.record.arguments[0].time_axis, self.record.results[0].time_axis
        ends = pairwise([0, *cuts, signal.shape[axis]])
        parts = [self.call(signal.take(range(*each), axis), *others)[0] for each in ends]
        return np.concatenate(parts, own)

    def _call(self, suffix, *arguments):
        words = (each if isinstance(each, int) else each.ctypes.data for each in arguments)
        self._library.functions[self.record.symbol + suffix](*map(ctypes.c_size_t, words))
