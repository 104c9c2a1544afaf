"""AArch64 CPUs, and the lengths of their SVE vectors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from orchestrator.target import id_registers
from orchestrator.target.id_registers import Register, length_feature
from orchestrator.target.model import Target
from orchestrator.verify.runners.cpus.aarch64_host import host_features
from orchestrator.verify.runners.cpus.model import Family, OtherCpu, Query

_A76 = frozenset({"fullfp16", "dotprod"})
_A64FX = frozenset({"fullfp16", "complxnum", "sve"})
_MAX_WITHOUT_SVE = _A76 | {"complxnum", "sha3", "pauth", "fptoint", "i8mm"}
_MAX = _MAX_WITHOUT_SVE | {"sve", "sve2", "sve-bitperm", "sve-sha3"}
_A64FX_BITS = (128, 256, 512)
# The architecture's own algorithm for signing a return address is very slow to emulate.
_FAST_SIGNING = "pauth-impdef=on"

_LONGER_BITS = (256, 384, 512, 1024, 2048)
_UNLISTED_BITS = (128, 384)
"""That of most CPUs with SVE, and one between those that variants can have."""

_QUERY = """
unsigned long __orch_ask_cpu(unsigned long question) {{
    unsigned long answer;
{reads}    __asm__ volatile(".arch_extension sve\\n cntb %0" : "=r"(answer));
    return 8 * answer;
}}
"""
_READ = """\
    if (question == {number}) {{
        __asm__ volatile("mrs %0, s{}_{}_c{}_c{}_{}" : "=r"(answer));
        return answer;
    }}
"""


def _needed(target: Target) -> frozenset[str]:
    baseline = target.enabled_features & {"fp-armv8", "neon"}
    untestable = id_registers.untestable_features(target)
    return baseline.union(id_registers.tested_features(target), untestable)


def _beyond_qemu(target: Target) -> frozenset[str]:
    return id_registers.extensions(target).union(id_registers.untestable_features(target)) - _MAX


def _model(target: Target) -> tuple[str, frozenset[str]]:
    """The weakest model's `-cpu` value, and its features."""
    used = id_registers.extensions(target)
    if bits := target.sve_vector_bits:
        length = f"sve-default-vector-length={bits // 8}"
        if used <= _A64FX and bits in _A64FX_BITS:
            return f"a64fx,{length}", _A64FX | {length_feature(bits)}
        return f"max,{length},{_FAST_SIGNING}", _MAX | {length_feature(bits)}
    if not used and "v8.1a" not in target.enabled_features:
        return "cortex-a53", frozenset()
    if used <= _A76:
        return "cortex-a76", _A76
    return f"max,sve=off,{_FAST_SIGNING}", _MAX_WITHOUT_SVE


def _query(target: Target) -> Query | None:
    """Reads each ID register, and last the vector length, which faults without SVE."""
    needed = id_registers.tested_features(target)

    def lacking(answers: Sequence[int | None]) -> frozenset[str]:
        *values, bits = answers
        if None in values:
            # Linux before 4.11 does not say, and has no SVE.
            return needed & {"sve"}
        registers = {each: value or 0 for each, value in zip(Register, values, strict=True)}
        return needed - id_registers.features_in(registers, bits or 0)

    reads = "".join(_READ.format(*each.value, number=n) for n, each in enumerate(Register))
    questions = [(number,) for number in range(len(Register) + 1)]
    return Query(_QUERY.format(reads=reads), questions, lacking) if needed else None


def _at_lengths(target: Target, lengths: Iterable[int]) -> list[OtherCpu]:
    return [OtherCpu(length_feature(n), replace(target, sve_vector_bits=n)) for n in lengths]


def _longer_vectors(target: Target) -> list[OtherCpu]:
    suits_any = target.sve_vector_bits and not target.required_sve_bits
    return _at_lengths(target, _LONGER_BITS) if suits_any else []


def _wrong_vectors(target: Target) -> list[OtherCpu]:
    bits = target.required_sve_bits
    return _at_lengths(target, (bits // 2, bits * 2)) if bits else []


def _unlisted_vectors(variants: Sequence[Target]) -> list[OtherCpu]:
    by_length = {each.sve_vector_bits: each for each in variants if each.sve_vector_bits}
    if not by_length:
        return []
    lengths = (bits for bits in _UNLISTED_BITS if bits not in by_length)
    return _at_lengths(by_length[min(by_length)], lengths)


AARCH64 = Family(
    needed=_needed,
    qemu_cpu=lambda target: _model(target)[0],
    beyond_qemu=_beyond_qemu,
    qemu_features=lambda target: _model(target)[1],
    more_host_features=host_features,
    query=_query,
    longer_vectors=_longer_vectors,
    wrong_vectors=_wrong_vectors,
    unlisted_vectors=_unlisted_vectors,
)
