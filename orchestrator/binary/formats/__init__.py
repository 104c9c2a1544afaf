"""One reader for each object format. Each returns an `ObjectFile`."""

from orchestrator.binary.formats.coff import read_coff
from orchestrator.binary.formats.elf import read_elf
from orchestrator.binary.formats.macho import read_macho
from orchestrator.binary.formats.wasm import read_wasm
from orchestrator.binary.objects import ObjectFile
from orchestrator.target.model import ObjectFormat
from orchestrator.target.triple import parse_triple

_READERS = {
    ObjectFormat.ELF: read_elf,
    ObjectFormat.MACHO: read_macho,
    ObjectFormat.COFF: read_coff,
    ObjectFormat.WASM: read_wasm,
}


def read_object(code: bytes, triple: str) -> ObjectFile:
    instruction_set, normal = parse_triple(triple)
    return _READERS[ObjectFormat.of(normal)](code, instruction_set.architecture)
