"""Copies and fills bytes four at a time, where their places allow it.

A CPU without vectors would otherwise take a load and a store for each byte.
"""

from dataclasses import replace

import numpy as np

from orchestrator.dtypes import DType
from orchestrator.ir.frames import Memory
from orchestrator.ir.loop_nest import LoopNest
from orchestrator.ir.strides import Access, Shape
from orchestrator.program.buffers import Address, Temporary, View, Weights
from orchestrator.program.passes.bufferization import copy_call
from orchestrator.program.schedule import Call, Schedule, with_each_call

_WORD = DType.I32


def copy_words(schedule: Schedule) -> Schedule:
    return replace(schedule, body=with_each_call(schedule.body, _in_words))


def _in_words(call: Call) -> Call:
    nest = call.computation
    if not isinstance(nest, LoopNest) or nest.dtype.size > 1 or len(nest.accesses) != 2:
        return call
    if nest.body.operations or nest.reduction or nest.inputs[0].dtype is not nest.dtype:
        return call
    (read, written), (start, place) = nest.accesses, call.arguments
    if isinstance(start.buffer, Weights) and not any(read.strides) and not start.stride:
        word = np.full(_WORD.size, start.buffer.content()[start.offset], np.uint8).view("<i4")
        source: View | None = View.of_whole(Weights.of(start.buffer.name, word), _WORD, ())
    else:
        source = _words(nest.sizes, read, start)
    target = _words(nest.sizes, written, place)
    if not source or not target:
        return call
    words = copy_call(source, target)
    assert isinstance(words.computation, LoopNest)
    copy = replace(words.computation, is_in_place=nest.is_in_place)
    return Call(copy, words.arguments, call.steps)


def _words(sizes: Shape, access: Access, address: Address) -> View | None:
    """None unless its rows are whole, aligned words. The caller's tensors need no alignment."""
    (*outer, length), (*strides, step) = sizes, access.strides
    is_aligned = isinstance(address.buffer, Temporary) or address.buffer is Memory.STATE
    distances = length, address.offset, address.stride, *strides
    if step != 1 or not is_aligned or any(each % _WORD.size for each in distances):
        return None
    in_words = tuple(each // _WORD.size for each in strides)
    return View((*outer, length // _WORD.size), (*in_words, 1), _WORD, address)
