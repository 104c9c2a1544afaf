"""A project after `orch build --all-targets` and `orch package build/old/x86_64-sse2` of orch
0.1.0. Its recipe has each kind of kernel, a sweep, a program of steps and an ONNX model. Never
write the archive again with a later orch."""

import tarfile
from pathlib import Path


def unpack(folder):
    with tarfile.open(Path(__file__).with_name("orch-0.1.0.tar.gz")) as archive:
        archive.extractall(folder, filter="data")
    return folder
