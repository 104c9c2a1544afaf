"""Tells whether a kernel in one library is, byte for byte, a kernel of another."""

from pathlib import Path

from orchestrator.manifest import Manifest
from orchestrator.names import PACK_B_SUFFIX
from orchestrator.pipeline.cache.keys import fingerprint
from orchestrator.target.variants import variant_symbol


def kernel_identities(folder: Path, build: Manifest) -> dict[str, str]:
    """A hash for each kernel's symbol. It covers the bytes that a call runs and reads, in every
    variant, and the records from which the verifier makes the kernel's trials."""
    if build.error or not build.kernels:
        return {}
    # A build that is neither compiled nor verified has no need of lief, which is slow to import.
    from orchestrator.binary.formats import read_object

    code = read_object((folder / build.object_file).read_bytes(), build.target.triple)
    identities = {}
    for records in zip(build.kernels, *(each.kernels for each in build.variants), strict=True):
        symbol = records[0].symbol
        symbols = [symbol, *(variant_symbol(symbol, each.name) for each in build.variants)]
        packers = [each + PACK_B_SUFFIX for each in symbols]
        symbols += [each for each in packers if each in code.by_symbol]
        texts = [each.model_dump_json() for each in records]
        identities[symbol] = fingerprint(code.content_of(*symbols), texts)
    return identities
