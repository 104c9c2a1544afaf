"""Runs the tests' own AVX-512 code in Bochs, where this CPU lacks the instructions."""

import tempfile
from pathlib import Path

from orchestrator import toolchain
from orchestrator.target import catalog
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall
from orchestrator.verify.link import link_driver
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.runners.base import Job
from orchestrator.verify.runners.bochs.runner import BochsRunner
from orchestrator.verify.runners.native import runs_natively
from orchestrator.verify.session import run_subjects

WITHOUT_LIBC = [
    *("-nostdlib", "-fno-stack-protector", "-U_FORTIFY_SOURCE"),
    Path(__file__).with_name("tiny_libc.c"),
]
"""The C compiler's arguments for a program that `run_program` can run."""


def is_for_bochs(target_name):
    target = catalog.load(target_name)
    return "avx512f" in target.enabled_features and not runs_natively(target)


def run_program(target_name, program, given=b""):
    """The standard output of a program that reads `given`. It must exit with status 0."""
    cases, results = program.with_name("input"), program.with_name("output")
    cases.write_bytes(given)
    job = Job(catalog.load(target_name), program, cases, results, 300, len(given))
    assert BochsRunner().run(job) == "exit status 0"
    return results.read_bytes()


def call_functions(target_name, objects, calls):
    """Each call is a symbol and its arrays, which change in place as they do with ctypes."""
    symbols = [symbol for symbol, _ in calls]

    def trial(number, arrays):
        def take_results(report, _):
            for name, array in enumerate(arrays):
                if array.size:
                    array.data.cast("B")[:] = report.contents[str(name)]

        buffers = [DriverBuffer(str(i), a.tobytes(), b"\xff", 0) for i, a in enumerate(arrays)]
        call = DriverCall(number, tuple(each.name for each in buffers))
        return Trial(symbols[number], Case(tuple(buffers), (call,), 10**8, 1 << 17), take_results)

    trials = [trial(number, arrays) for number, (_, arrays) in enumerate(calls)]
    with tempfile.TemporaryDirectory() as folder:
        toolchain.run("ar", "rcs", archive := Path(folder, "tested.a"), *objects)
        driver = Driver(catalog.load(target_name), Path(folder, "driver"), symbols, [], [])
        link_driver(driver, archive.read_bytes())
        verdicts = run_subjects(BochsRunner(), driver, [Subject("all", lambda: iter(trials))])
    assert verdicts["all"].status == "passed", verdicts["all"].reason
