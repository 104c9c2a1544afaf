"""A Kalman filter's step against Eigen, and Cholesky's factorisation against Eigen and BLASFEO."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from os import cpu_count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import conda
from benchmarks.commands import Built, build, note
from benchmarks.isas import IsaSetting
from benchmarks.markdown import print_table, summary
from benchmarks.peers import compile_peer, pointer_table
from benchmarks.sections import control_peers
from orchestrator.bench.native import Library, NativeCall
from orchestrator.bench.timer import Timer
from orchestrator.bench.workload import ProgramWorkload
from orchestrator.dtypes import DType
from orchestrator.errors import OrchError
from orchestrator.reference.kernels import Array
from orchestrator.target import catalog

_TYPES = (DType.F64, DType.F32)
_CHECKED_STEPS = 3
_AGREEMENT = 1000
"""In eps, of the largest element."""

Times = dict[str, float]
"""Nanoseconds, by contestant."""


class Filter(NamedTuple):
    states: int
    measurements: int

    def __str__(self) -> str:
        return f"{self.states}×{self.measurements}"


def kalman_program(size: Filter, dtype: DType) -> dict[str, object]:
    """All matrices come at run time, as Eigen's do, so no zero is known."""
    n, m = size
    shapes = {"f": [n, n], "h": [m, n], "q": [n, n], "r": [m, m], "z": [m]}

    def step(op: str, *args: str, **keys: object) -> dict[str, object]:
        return {"op": op, "args": list(args), **keys}

    return {
        "inputs": {name: {"dtype": str(dtype), "shape": shape} for name, shape in shapes.items()},
        "state": {
            "x": {"dtype": str(dtype), "shape": [n], "next": "estimate"},
            "p": {"dtype": str(dtype), "shape": [n, n], "next": "covariance"},
        },
        "steps": {
            "x_prior": step("matmul", "f", "x"),
            "fp": step("matmul", "f", "p"),
            "ft": step("transpose", "f"),
            "fpf": step("matmul", "fp", "ft", symmetric=True),
            "p_prior": step("add", "fpf", "q"),
            "hp": step("matmul", "h", "p_prior"),
            "ht": step("transpose", "h"),
            "hph": step("matmul", "hp", "ht", symmetric=True),
            "s": step("add", "hph", "r"),
            "kt": step("solve", "s", "hp", assume="spd"),
            "hx": step("matmul", "h", "x_prior"),
            "innovation": step("sub", "z", "hx"),
            "correction": step("matmul", "innovation", "kt"),
            "estimate": step("add", "x_prior", "correction"),
            "k": step("transpose", "kt"),
            "khp": step("matmul", "k", "hp", symmetric=True),
            "covariance": step("sub", "p_prior", "khp"),
        },
        "outputs": ["estimate"],
    }


def print_control(
    filters: Sequence[Filter], sizes: Sequence[int], isas: Sequence[IsaSetting], scratch: Path
) -> None:
    for isa, dtype in product(isas, _TYPES):
        programs = {f"kalman{i}": kalman_program(each, dtype) for i, each in enumerate(filters)}
        for size in sizes:
            programs[f"cholesky{size}"] = {
                "inputs": {"a": {"dtype": str(dtype), "shape": [size, size]}},
                "steps": {"l": {"op": "cholesky", "args": ["a"]}},
                "outputs": ["l"],
            }
        built = build(scratch, isa.target, programs=programs)
        sources = [control_peers.eigen_kalman(*each, dtype) for each in filters]
        sources.append(control_peers.cholesky(sizes, dtype))
        compile_one = partial(compile_peer, "Eigen", isa=isa, language="c++", libraries=["blasfeo"])
        with ThreadPoolExecutor(cpu_count()) as pool:
            paths = list(pool.map(compile_one, sources))
        steps, factorings = conda.call_with_peers(isa, partial(_measure, built, paths, sizes))
        _print(f"Kalman step, {dtype}, {isa.title}", dict(zip(filters, steps, strict=True)))
        _print(f"Cholesky, {dtype}, {isa.title}", dict(zip(sizes, factorings, strict=True)))


def _print(title: str, times: Mapping[Filter, Times] | Mapping[int, Times]) -> None:
    names = list(dict.fromkeys(name for each in times.values() for name in each))
    ratios = [
        min(t for n, t in each.items() if n != "orch") / each["orch"] for each in times.values()
    ]
    rows = [
        [
            size,
            *(f"{each[name]:,.0f}" if name in each else "wrong" for name in names),
            f"{ratio:.2f}",
        ]
        for (size, each), ratio in zip(times.items(), ratios, strict=True)
    ]
    rows += [[label, *[""] * len(names), figure] for label, figure in summary(ratios)]
    print_table(f"{title}: ns", ["size", *names, "× fastest"], rows)


def _measure(
    built: Built, paths: Sequence[Path], sizes: Sequence[int]
) -> tuple[list[Times], list[Times]]:
    race = _Race(built)
    *of_filters, of_cholesky = map(Library, paths)
    steps = [race.kalman(f"kalman{number}", each) for number, each in enumerate(of_filters)]
    return steps, [race.cholesky(size, of_cholesky) for size in sizes]


class _Race:
    def __init__(self, built: Built) -> None:
        self._built, self._target = built, catalog.load(built.manifest.target.name)
        self._timer = Timer(self._target, built.folder)
        self._ours = built.load()
        self._random = np.random.default_rng(0)

    def kalman(self, name: str, eigen: Library) -> Times:
        workload, ours = self._prepared(name)
        f, h, q, r, z, estimate = workload.tensors
        # A stable system, so that the filter settles however often it is called.
        f[...] = 0.95 * np.linalg.qr(self._random.normal(size=f.shape))[0]
        q[...], r[...] = self._spd(len(q)), self._spd(len(r))
        expected = list(_estimates(*(each.astype(float) for each in (f, h, q, r, z))))[-1]
        self._timer.run(ours, _CHECKED_STEPS)
        _check("orch", estimate, expected)
        calls, kept = {("orch", ""): ours}, []
        for form, peer in control_peers.KALMAN_FORMS.items():
            # Column-major, which is Eigen's default; then x, P and the estimate.
            addresses, arrays = pointer_table(f.T, h.T, q, r, z, 0 * estimate, 0 * q, 0 * estimate)
            kept += [addresses, arrays]
            calls[peer, form] = eigen.call(form, addresses.ctypes.data)
            self._timer.run(calls[peer, form], _CHECKED_STEPS)
            _check(f"Eigen's {form}", arrays[-1], expected)
        return self._fastest_forms(calls)

    def cholesky(self, size: int, peers: Library) -> Times:
        workload, ours = self._prepared(f"cholesky{size}")
        a, factor = workload.tensors
        a[...] = self._spd(size)
        expected, calls = np.linalg.cholesky(a.astype(float)), {("orch", ""): ours}
        self._timer.run(ours)
        _check("orch", factor, expected)
        pointers = a.ctypes.data, factor.ctypes.data
        for form, (peer, is_column_major) in control_peers.CHOLESKY_FORMS.items():
            factor[...], symbol = 0, f"{form}_{size}"
            peers.run(f"{symbol}_checked", *pointers)
            if _is_right(np.tril(factor.T if is_column_major else factor), expected):
                calls[peer, form] = peers.call(symbol, *pointers)
            else:
                note(f"{peer}: {form} is wrong for {factor.dtype} of size {size}, and is left out")
        return self._fastest_forms(calls)

    def _prepared(self, name: str) -> tuple[ProgramWorkload, NativeCall]:
        record = next(each for each in self._built.manifest.programs if each.name == name)
        workload = ProgramWorkload(record)
        return workload, workload.call(self._ours, self._target, self._built.folder)

    def _spd(self, size: int) -> Array:
        root = self._random.normal(size=(size, size))
        return np.asarray(root @ root.T / size + np.eye(size))

    def _fastest_forms(self, calls: Mapping[tuple[str, str], NativeCall]) -> Times:
        times: Times = {}
        for (name, _), time in self._timer.best_times(calls).items():
            times[name] = min(time, times.get(name, time))
        return times


def _estimates(f: Array, h: Array, q: Array, r: Array, z: Array) -> Iterator[Array]:
    x, p = np.zeros(len(f)), np.zeros(f.shape)
    for _ in range(_CHECKED_STEPS):
        x, p = f @ x, f @ p @ f.T + q
        gain = p @ h.T @ np.linalg.inv(h @ p @ h.T + r)
        x, p = x + gain @ (z - h @ x), p - gain @ h @ p
        yield x


def _is_right(result: Array, expected: Array) -> bool:
    most = _AGREEMENT * np.finfo(result.dtype).eps * np.abs(expected).max()
    return bool(np.abs(result - expected).max() <= most)


def _check(name: str, result: Array, expected: Array) -> None:
    if not _is_right(result, expected):
        raise OrchError(f"{name} is not timed, because its results are wrong")
