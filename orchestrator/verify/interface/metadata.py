"""Checks the metadata in the linked library, by reading it through the header's structs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from struct import iter_unpack
from typing import NamedTuple, Self

from orchestrator.manifest import ProgramRecord
from orchestrator.verify.cases.trial import Subject, Trial
from orchestrator.verify.driver.protocol import Case, DriverBuffer, DriverCall, Report
from orchestrator.verify.interface.headers import C, Headers
from orchestrator.verify.link.parts import Driver

_WORD_BYTES = 8
# Each number and each character is written as one word, so Python needs no struct layouts.
_WRITER = """
static volatile __INT64_TYPE__ *__orch_next, *__orch_end;
static void __orch_number(__INT64_TYPE__ number) {
    if (__orch_next < __orch_end) *__orch_next++ = number;
}
static void __orch_text(const char *text) {
    do __orch_number((unsigned char)*text); while (*text++ && __orch_next < __orch_end);
}
"""
_READER = """
void __orch_read_{symbol}(__INT64_TYPE__ *words, __SIZE_TYPE__ count) {{
    __orch_next = words, __orch_end = words + count;
    const __typeof__({symbol}) *data = &{symbol};
{body}}}
"""
_READ_TENSORS = """
    __orch_number(data->num_{role});
    for (int i = 0; i < {count}; i++) {{
        __orch_text(data->{role}[i].name);
        __orch_text(data->{role}[i].dtype);
        __orch_number(data->{role}[i].rank);
        for (int axis = 0; axis < data->{role}[i].rank && __orch_next < __orch_end; axis++)
            __orch_number(data->{role}[i].dims[axis]);
    }}
"""
_READ_COUNTERS = """
    __orch_number(data->num_counters);
    for (int i = 0; i < {count}; i++) {{
        __orch_text(data->counters[i].name);
        __orch_number(data->counters[i].flops);
        __orch_number(data->counters[i].counted_in);
    }}
"""


class Table(NamedTuple):
    """One metadata struct in the library, and the values that its fields must have."""

    symbol: str
    reading: str
    """C that writes out the fields of `*data`, in the order of `fields`."""
    fields: dict[str, int | str]


@dataclass(frozen=True)
class MetadataReader:
    """Extends the driver with a function for each table, which writes out its fields."""

    header: str
    """The C header, preprocessed."""
    tables: Sequence[Table]

    @classmethod
    def of(cls, headers: Headers) -> Self | None:
        programs = headers.manifest.programs
        tables = [_shape(each) for each in programs if headers.has_shape(each)]
        tables += [_counters(each) for each in programs if each.counters is not None]
        return cls(headers.compile(headers.c_file, [], *C, "-E", "-P"), tables) if tables else None

    def extend(self, driver: Driver, subjects: Sequence[Subject]) -> tuple[Driver, list[Subject]]:
        readers = (_READER.format(symbol=each.symbol, body=each.reading) for each in self.tables)
        source = "".join([driver.more_source, self.header, _WRITER, *readers])
        symbols = [*driver.symbols, *(f"__orch_read_{each.symbol}" for each in self.tables)]
        own = (
            Subject(table.symbol, partial(_trials, table, function))
            for function, table in enumerate(self.tables, len(driver.symbols))
        )
        return replace(driver, symbols=symbols, more_source=source), [*subjects, *own]


def _shape(program: ProgramRecord) -> Table:
    reading = ""
    fields: dict[str, int | str] = {}
    for role, ports in (("args", program.arguments), ("results", program.results)):
        reading += _READ_TENSORS.format(role=role, count=len(ports))
        fields[f"num_{role}"] = len(ports)
        for index, port in enumerate(ports):
            fields[f"{role}[{index}].name"] = port.name
            fields[f"{role}[{index}].dtype"] = port.dtype.value
            fields[f"{role}[{index}].rank"] = len(port.shape)
            for axis, size in enumerate(port.shape):
                fields[f"{role}[{index}].dims[{axis}]"] = size
    return Table(f"{program.symbol}_program_shape", reading, fields)


def _counters(program: ProgramRecord) -> Table:
    counters = program.counters or []
    fields: dict[str, int | str] = {"num_counters": len(counters)}
    for index, counter in enumerate(counters):
        fields[f"counters[{index}].name"] = counter.name
        fields[f"counters[{index}].flops"] = counter.flops
        counted_in = -1 if counter.counted_in is None else counter.counted_in
        fields[f"counters[{index}].counted_in"] = counted_in
    reading = _READ_COUNTERS.format(count=len(counters))
    return Table(f"{program.symbol}_profile_printer_data", reading, fields)


def _trials(table: Table, function: int) -> Iterator[Trial]:
    def words_of(value: int | str) -> list[int]:
        return [*value.encode(errors="replace"), 0] if isinstance(value, str) else [value]

    def wrong_answer(report: Report, _: Sequence[int]) -> str | None:
        found = (word for (word,) in iter_unpack("<q", report.contents["fields"]))
        for name, value in table.fields.items():
            if any(word != next(found) for word in words_of(value)):
                return f"{name} is not {value!r}"
        return None

    count = sum(len(words_of(value)) for value in table.fields.values())
    poison = b"\xa5" * _WORD_BYTES
    buffer = DriverBuffer("fields", poison * count, poison, 0)
    case = Case((buffer,), (DriverCall(function, (buffer.name, count)),), work=count)
    yield Trial("read through the header's structs", case, wrong_answer)
