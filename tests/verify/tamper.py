"""Damages builds and mends their hashes, so that only execution can tell."""

import hashlib

import lief

from orchestrator import toolchain
from orchestrator.target import catalog, probe
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.verifier import verify_folder

RETURN = {"x86_64": "c3", "aarch64": "c0035fd6", "armv7": "1eff2fe1"}
RETURN |= {"cortex": "7047", "riscv32": "8280"}
JUMP_TO_SELF = {"x86_64": "ebfe", "aarch64": "00000014", "armv7": "feffffea"}
ILLEGAL = {"x86_64": "0f0b", "aarch64": "00000000", "armv7": "f000f0e7"}
# The first argument becomes 0, and is then read through.
READ_NULL = {"x86_64": "31ff8b07", "aarch64": "000080d2000040b9", "armv7": "0000a0e3000090e5"}


def verify(folder, manifest, runner="auto", image=None):
    return verify_folder(folder, manifest, RunnerChoice(runner, image))


def reasons(manifest):
    return {kernel.name: kernel.verification.reason for kernel in manifest.kernels}


def overwrite(folder, manifest, instructions):
    """Starts each named kernel with one of the instructions above."""
    path, family = folder / "demo.o", manifest.target.name.partition("-")[0]
    code, parsed = bytearray(path.read_bytes()), lief.parse(path)
    for name, encodings in instructions.items():
        start = parsed.get_section(f".text.demo_{name}").offset
        new = bytes.fromhex(encodings[family])
        code[start : start + len(new)] = new
    path.write_bytes(code)
    return reseal(folder, manifest)


def substitute(folder, manifest, source, stack_bytes=256):
    """Puts C code in the object's place."""
    flags = probe.clang_flags(catalog.load(manifest.target.name))
    flags += ["-O1", "-ffreestanding", "-mno-red-zone", "-fno-stack-protector"]
    arguments = ("-c", "-x", "c", "-", "-o")
    toolchain.run("clang", *flags, *arguments, manifest.object_file, folder=folder, source=source)
    kernels = [k.model_copy(update={"stack_bytes": stack_bytes}) for k in manifest.kernels]
    return reseal(folder, manifest.model_copy(update={"kernels": kernels}))


def change_weight(folder, manifest, old, new):
    """Changes a weight in the library, while the stored reference keeps the right one."""
    for name in (manifest.weights_file, manifest.library_file):
        content = (folder / name).read_bytes()
        assert old.tobytes() in content
        (folder / name).write_bytes(content.replace(old.tobytes(), new.tobytes()))
    return rehash(folder, manifest)


def reseal(folder, manifest):
    toolchain.run("ar", "rcsD", manifest.library_file, manifest.object_file, folder=folder)
    return rehash(folder, manifest)


def rehash(folder, manifest):
    files = {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in manifest.files
    }
    return manifest.model_copy(update={"files": files})
