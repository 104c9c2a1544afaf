"""Models with variables. Each function writes one, and yields its outputs."""

import numpy as np

from tests.program.importers.tflite.cases import I32, window
from tests.program.importers.tflite.making import Writer, options

STATEFUL = {}


def case(function):
    STATEFUL[function.__name__] = function
    return function


def stateful(name):
    w = Writer()
    return w.finish(*STATEFUL[name](w))


def with_history(w, name, x, initial):
    """The frames that the variable holds and then x's one. It keeps all but the oldest."""
    handle, along_time = w.variable(name, initial), options("Concatenation", axis=1)
    joined = w.op("CONCATENATION", w.read(handle, initial.shape), x, options=along_time)
    w.assign(handle, w.op("SLICE", joined, [0, 1, 0, 0], list(initial.shape)))
    return joined


@case
def wake_word(w):
    x = with_history(w, "first", w.input(1, 1, 1, 4, name="x"), np.zeros((1, 2, 1, 4), np.float32))
    valid = window("Conv2D", "VALID", (1, 1), "RELU")
    x = w.op("CONV_2D", x, w.random(6, 3, 1, 4), w.random(6), options=valid)
    x = with_history(w, "second", x, w.random(1, 3, 1, 6))
    yield w.op("LOGISTIC", w.op("FULLY_CONNECTED", x, w.random(2, 24), w.random(2)))


@case
def running_sum(w):
    """Its state is also a result, and is read again after it is assigned."""
    total = w.variable("total", w.random(3))
    w.assign(total, y := w.op("ADD", w.read(total, [3]), w.input(3, name="x")))
    yield y
    yield w.op("NEG", w.read(w.handle("total"), [3]))


@case
def delay_line(w):
    """Its variables take an input, another variable, the same tensor and a constant."""
    a, b, c, d = (w.variable(name, w.random(2)) for name in "abcd")
    x, old = w.input(2, name="x"), w.read(a, [2])
    yield w.op("MUL", w.op("SUB", w.read(b, [2]), w.read(c, [2])), w.read(d, [2]))
    yield w.read(c, [2])
    for handle, value in ((a, old), (a, x), (b, old), (c, old), (d, w.random(2))):
        w.assign(handle, value)


@case
def computed_starts(w):
    with w.initializing():
        w.assign(w.handle("filled"), w.op("FILL", [2], w.op("SQRT", 2.0)))
        w.assign(w.handle("halves"), w.op("DEQUANTIZE", w.random(2).astype(np.float16)))
    filled, halves, count = w.handle("filled"), w.handle("halves"), w.variable("count", [5])
    w.assign(count, calls := w.op("ADD", w.read(count, [1], **I32), 1, **I32))
    y = w.op("ADD", w.op("MUL", old := w.read(filled, [2]), w.read(halves, [2])), w.input(2))
    w.assign(filled, w.op("TANH", y))
    w.assign(halves, old)
    yield from (y, calls)


@case
def no_state(w):
    """One variable is only read, one is assigned first, and nothing reads the last."""
    gain, unread = w.variable("gain", w.random(2)), w.variable("unread", w.random(2))
    w.assign(temporary := w.handle("temporary"), w.op("MUL", w.input(2), w.read(gain, [2])))
    w.assign(unread, y := w.op("ABS", w.read(temporary, [2])))
    yield y
