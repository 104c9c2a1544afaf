"""The ways to execute the driver: natively, in QEMU, in unicorn or wasmtime, in Bochs or in Docker.

Start at base.py, which defines the `Runner` protocol, and at registry.py, which lists the runners.
qemu.py is a short example of one. command.py is the runner behind `--run-with`.
launch.py describes an emulator's command line, for this machine and for a container alike.

To add a runner, write its module and list it in `registry.candidates`. For `--runner` to accept its
name, add that to `RunnerName` in cli/flags.py. If its verdicts depend on a tool that pip does not
install, identity.py must notice when that tool changes.
"""
