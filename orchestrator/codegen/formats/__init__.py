"""The object formats, as far as writing them goes."""

from orchestrator.codegen.formats.coff import COFF
from orchestrator.codegen.formats.elf import ELF
from orchestrator.codegen.formats.macho import MACHO
from orchestrator.codegen.formats.model import Format
from orchestrator.codegen.formats.wasm import WASM
from orchestrator.target.model import ObjectFormat

_FORMATS = {
    ObjectFormat.ELF: ELF,
    ObjectFormat.MACHO: MACHO,
    ObjectFormat.COFF: COFF,
    ObjectFormat.WASM: WASM,
}


def format_of(triple: str) -> Format:
    return _FORMATS[ObjectFormat.of(triple)]
