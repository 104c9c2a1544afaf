"""What the headers say about a compiled program. Nothing in it depends on the target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from orchestrator import names
from orchestrator.bindings.c_text import pointer_to
from orchestrator.dtypes import DType
from orchestrator.ir.sizes import round_up
from orchestrator.manifest import CallerMemory
from orchestrator.program.model import Port, Program
from orchestrator.program.profile import Counter, clock_symbol

_CACHE_LINE_BYTES = 64


class PortBuffer(NamedTuple):
    """An argument or a result, with its offset in the C++ class's storage."""

    role: str
    """`arg` or `result`."""
    position: int
    port: Port
    offset: int

    @property
    def stems(self) -> tuple[str, str]:
        """The two prefixes of its accessors: by position, like `arg0`, and by name, like
        `arg_x`."""
        return f"{self.role}{self.position}", f"{self.role}_{self.port.identifier}"

    @property
    def indices(self) -> str:
        return ", ".join(f"size_t i{axis}" for axis in range(len(self.port.tensor.shape)))

    @property
    def flat_index(self) -> str:
        terms, stride = [], 1
        for axis, size in reversed(list(enumerate(self.port.tensor.shape))):
            terms.append(f"i{axis}" if stride == 1 else f"i{axis} * {stride}")
            stride *= size
        return " + ".join(reversed(terms)) or "0"


@dataclass(frozen=True)
class Interface:
    program: Program
    memories: tuple[CallerMemory, ...]
    counters: Sequence[Counter] | None

    alignment = _CACHE_LINE_BYTES
    """The alignment of the C++ class's storage. No buffer needs more."""

    @property
    def cpp_class(self) -> str:
        written = self.program.cpp_class or names.default_cpp_class(self.program.symbol)
        return written.removeprefix("::")

    @property
    def clock(self) -> str:
        return clock_symbol(self.program.symbol)

    @property
    def metadata_symbols(self) -> Iterator[str]:
        if self.program.gen_program_shape:
            yield f"{self.program.symbol}_program_shape"
        if self.counters is not None:
            yield f"{self.program.symbol}_profile_printer_data"

    @property
    def parameters(self) -> list[str]:
        return [
            *(f"const {pointer_to(port)}" for port in self.program.arguments),
            *map(pointer_to, self.program.results),
            *["size_t frames"] * self.program.is_stream,
            *self.memory_parameters,
            *([] if self.counters is None else ["uint64_t *counters"]),
        ]

    @property
    def memory_parameters(self) -> list[str]:
        return [f"{'const ' * (each.name == 'weights')}void *{each.name}" for each in self.memories]

    @property
    def sizes(self) -> dict[str, int]:
        """In bytes, by the name of the memory."""
        return {each.name: each.size for each in self.memories}

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Of each memory in the C++ class's storage, which starts with the scratch."""
        offsets, end = {}, 0
        for name, size, alignment in reversed(self.memories):
            offsets[name] = round_up(end, alignment)
            end = offsets[name] + size
        return offsets

    @cached_property
    def buffers(self) -> list[PortBuffer]:
        return list(self._lay_out())

    def _lay_out(self) -> Iterator[PortBuffer]:
        """Places the buffers after the memories, so that no vector spans two cache lines."""
        end = max(self.offsets[each.name] + each.size for each in self.memories)
        for role, ports in (("arg", self.program.arguments), ("result", self.program.results)):
            for position, port in enumerate(ports):
                alignment = min(_CACHE_LINE_BYTES, 1 << (port.tensor.bytes - 1).bit_length())
                offset = round_up(end, alignment)
                end = offset + port.tensor.bytes
                yield PortBuffer(role, position, port, offset)

    @property
    def storage_bytes(self) -> int:
        return self.buffers[-1].offset + self.buffers[-1].port.tensor.bytes

    @cached_property
    def taken_members(self) -> set[str]:
        """The member names that an accessor named after a port must avoid.

        For example, an input called `data` cannot have `arg_data(i)` for its elements.
        """
        stems = [buffer.stems[1] for buffer in self.buffers]
        suffixed = {f"{stem}_{suffix}" for stem in stems for suffix in ("data", "size", "count")}
        quantized = [buffer.stems[1] for buffer in self.buffers if buffer.port.quantization]
        suffixed |= {f"{stem}_{suffix}" for stem in quantized for suffix in ("scale", "zero_point")}
        return suffixed | {"arg_data", "arg_size", "result_data", "result_size"}

    @property
    def has_bool(self) -> bool:
        return any(each.port.tensor.dtype is DType.BOOL for each in self.buffers)

    @property
    def highest_rank(self) -> int:
        return max(len(buffer.port.tensor.shape) for buffer in self.buffers)

    @property
    def port_name_bytes(self) -> int:
        return _name_array_bytes([buffer.port.name for buffer in self.buffers])

    @property
    def counter_name_bytes(self) -> int:
        return _name_array_bytes([counter.name for counter in self.counters or ()])


def _name_array_bytes(texts: Sequence[str]) -> int:
    """Room for the longest text and its NUL, in whole 8-byte words so that structs need no
    padding."""
    return max((len(text.encode()) for text in texts), default=0) // 8 * 8 + 8
