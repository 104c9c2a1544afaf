"""Runs the library that ships, and compares what it computes with numpy's results.

Start at `verify_folder` in verifier.py. For one build it does the following:

1. files.py checks the files against the manifest's hashes, and interface/ checks the headers.
2. cases/ lists the tests to run, with input values from inputs/.
3. link/ links the library into the C test program in driver/.
4. One of runners/ executes that program, natively or in an emulator.
5. session.py turns its reports into verdicts. abi_checks.py looks for faults, stray writes and
   broken calling conventions, and each test judges its own results.

A library with several CPU variants goes through steps 2 to 5 once for each; see variants.py.
program_run.py uses the same driver and runners for `orch run`, and counting/ for `orch bench`.

Three words recur. A *subject* is anything that gets a verdict, such as a kernel. A *case* is the
buffers and calls that the driver is sent. A *trial* is a case with a function that judges its
result.
"""
