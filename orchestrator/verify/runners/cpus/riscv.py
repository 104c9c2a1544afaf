"""RISC-V CPUs, and the lengths of their vectors."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.target import riscv
from orchestrator.target.model import Target
from orchestrator.verify.runners.cpus.model import Family, OtherCpu, Query

_LENGTHS = (128, 256, 512, 1024)
"""All that QEMU 7.2 has, in bits."""
# A CPU may keep the lanes that an instruction leaves "agnostic", or fill them with ones. QEMU keeps
# them unless it is told, which would hide code that relies on them.
_AGNOSTIC_LANES = "rvv_ta_all_1s=true,rvv_ma_all_1s=true"

# It returns the bytes in a register. The draft RVV 0.7 knows no `ta`, and returns 0.
_SET_LENGTH = "vsetvli a0, zero, e8, m1, ta, ma"
_SAMPLES = {
    "v": _SET_LENGTH,
    "f": "fmv.w.x ft0, a0",
    "d": "fcvt.d.w ft0, a0",
    "zba": "sh1add a0, a0, a0",
    "zbb": "clz a0, a0",
    "zbs": "bset a0, a0, a0",
    "zbkb": "packh a0, a0, a0",
}
"""An instruction of each extension. A program cannot ask the CPU, so it tries them."""
_QUERY = """
unsigned long __orch_ask_cpu(unsigned long question) {{
    register unsigned long a0 __asm__("a0") = 0;
{tries}    return a0;
}}
"""
_TRY = """\
    if (question == {number})
        __asm__ volatile(".option push; .option arch, +v, +{name}; {sample}; .option pop"
                         : "+r"(a0));
"""


def _needed(target: Target) -> frozenset[str]:
    features = target.enabled_features
    needed = features.intersection(riscv.USED_EXTENSIONS)
    bits = riscv.vector_length(features)
    return needed | {f"zvl{bits}b"} if bits > _LENGTHS[0] else needed


def _qemu_cpu(target: Target) -> str:
    needed, bits = _needed(target), riscv.vector_length(target.enabled_features)
    flags = [f"{name}={'on' if name in needed else 'off'}" for name in riscv.USED_EXTENSIONS]
    if "v" in needed:
        flags += ["vext_spec=v1.0", f"vlen={bits}", _AGNOSTIC_LANES]
    return ",".join([f"rv{8 * target.architecture.pointer_bytes}", *flags])


def _query(target: Target) -> Query | None:
    asked = sorted(_needed(target).intersection(_SAMPLES))
    least_bits = riscv.vector_length(target.enabled_features)

    def lacking(answers: Sequence[int | None]) -> frozenset[str]:
        by_name = dict(zip(asked, answers, strict=True))
        absent = frozenset(name for name, answer in by_name.items() if answer is None)
        is_short = (found := by_name.get("v")) is not None and 8 * found < least_bits
        return absent | {f"zvl{least_bits}b"} if is_short else absent

    tries = "".join(
        _TRY.format(number=number, name=name, sample=_SAMPLES[name])
        for number, name in enumerate(asked)
    )
    questions = [(number,) for number in range(len(asked))]
    return Query(_QUERY.format(tries=tries), questions, lacking) if asked else None


def _longer_vectors(target: Target) -> list[OtherCpu]:
    features = target.enabled_features
    return [
        OtherCpu(f"VLEN {bits}", replace(target, enabled_features=features | {f"zvl{bits}b"}))
        for bits in _LENGTHS
        if "v" in features and bits > riscv.vector_length(features)
    ]


RISCV = Family(
    needed=_needed,
    qemu_cpu=_qemu_cpu,
    query=_query,
    longer_vectors=_longer_vectors,
)
