"""Graphs written in Python, compiled and run in this process, or in Bochs."""

import ctypes

import numpy as np

from orchestrator import toolchain
from orchestrator.bench.workload import allocate
from orchestrator.dtypes import DType
from orchestrator.options import Options
from orchestrator.pipeline.compile import compile_build
from orchestrator.pipeline.library import write_weights
from orchestrator.program.graph import Graph, Step, Tensor
from orchestrator.program.inference import infer
from orchestrator.program.model import Program
from orchestrator.program.ops import OPS
from orchestrator.program.passes.pipeline import schedule_program
from orchestrator.program.reference.evaluation import widened
from orchestrator.recipe.build import Build
from orchestrator.target import catalog
from tests.bochs import call_functions, is_for_bochs


class Sketch:
    """`sketch.add(x, y)` adds a step and returns its name. `values` has numpy's results."""

    def __init__(self, dtype="f32", seed=0):
        self.dtype, self.random = DType(dtype), np.random.default_rng(seed)
        self.inputs, self.constants, self.steps, self.values = {}, {}, [], {}
        self.tensors = {}

    def input(self, *shape, values=None, dtype=None):
        return self._leaf(self.inputs, shape, values, dtype)

    def constant(self, *shape, values=None, dtype=None):
        return self._leaf(self.constants, shape, values, dtype)

    def _leaf(self, kind, shape, values, dtype):
        name = f"t{len(self.values)}"
        values = self.random.uniform(-1, 1, shape) if values is None else values
        kind[name] = np.array(values, DType(dtype or self.dtype).numpy_name)
        self.values[name] = widened(kind[name])
        self.tensors[name] = Tensor.of(kind[name])
        return name

    def __getattr__(self, op):
        def step(*args, **attributes):
            made = Step(f"t{len(self.values)}", OPS[op].model_validate(attributes), args)
            with np.errstate(all="ignore"):
                self.tensors[made.name] = infer(made, self.tensors, self.dtype)
                typed = zip(args, made.arg_tensors(self.tensors, self.dtype), strict=True)
                arrays = [
                    np.asarray(
                        self.values.get(arg, arg),
                        float if each.dtype.is_float else each.dtype.numpy_name,
                    )
                    for arg, each in typed
                ]
                self.values[made.name] = np.asarray(made.op.evaluate(arrays))
            self.steps.append(made)
            return made.name

        return step

    def dense(self, x, columns, activation="relu"):
        weights = self.constant(self.values[x].shape[-1], columns)
        return getattr(self, activation)(self.add(self.matmul(x, weights), self.constant(columns)))

    def program(self, *outputs, name="f", options=None, **keys):
        inputs = {key: self.tensors[key] for key in self.inputs}
        graph = Graph(inputs, self.constants, tuple(self.steps), outputs, self.tensors)
        return Program(name, f"demo_{name}", graph, Options.model_validate(options or {}), **keys)

    def schedule(self, *outputs, **keys):
        return schedule_program(self.program(*outputs, **keys))

    def run(self, folder, target, *outputs, options=None, counters=None):
        """Scratch and results start as NaN, and what follows each buffer must stay untouched."""
        profiled = counters is not None
        program = self.program(*outputs, options=options, gen_hlo_profile_printer_data=profiled)
        compiled, _ = compile_programs(target, program)
        results = [self.tensors[name].bytes for name in outputs]
        sizes = [*results, compiled.programs["demo_f"].schedule.scratch.size]
        buffers = allocate(*(size + 64 for size in sizes))
        for buffer in buffers:
            buffer[:] = 0xFF
        arrays = [*self.inputs.values(), *buffers, *[counters] * profiled]
        call_compiled(compiled, target, folder, [("demo_f", arrays)])
        assert all((buffer[-64:] == 0xFF).all() for buffer in buffers)
        return [
            buffer[:-64].view(self.tensors[name].dtype.numpy_name).reshape(self.tensors[name].shape)
            for name, buffer in zip(outputs, buffers, strict=False)
        ]


def compile_programs(target, *programs, kernels=()):
    build = Build("demo", "1", catalog.load(target), "default", Options(), kernels, (), programs)
    return compile_build(build)[:2]


def call_compiled(compiled, target, folder, calls):
    """Each call is a symbol, and the arrays whose addresses it gets."""
    stem = folder / str(len(list(folder.iterdir())))
    code, data, library = (stem.with_suffix(suffix) for suffix in (".o", ".data", ".so"))
    code.write_bytes(compiled.object_code)
    write_weights(compiled.data, catalog.load(target), data)
    if is_for_bochs(target):
        call_functions(target, [code, data], calls)
        return
    toolchain.run("ld.lld", "-shared", "-z", "text", "--no-undefined", code, data, "-o", library)
    functions = ctypes.CDLL(str(library))
    for symbol, arrays in calls:
        functions[symbol](*(ctypes.c_void_p(each.ctypes.data) for each in arrays))
