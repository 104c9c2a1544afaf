"""RISC-V CPUs, and the lengths of their vectors."""

import re
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.target import riscv
from orchestrator.target.model import Target
from orchestrator.verify.runners.cpus.model import Family, OtherCpu, Query

_FLAGS = ("m", "c", "f", "d", "v", "zba", "zbb", "zbs", "zbkb", "xventanacondops")
_LENGTHS = (128, 256, 512, 1024)
"""All that QEMU 7.2 has, in bits."""
# A CPU may keep the lanes that an instruction leaves "agnostic", or fill them with ones. QEMU keeps
# them unless it is told, which would hide code that relies on them.
_AGNOSTIC_LANES = "rvv_ta_all_1s=true,rvv_ma_all_1s=true"

_ALSO_USED = re.compile(
    r"zvkb|z[fd]inx|zilsd|zclsd|xventanacondops|xwchc|xandesperf|xmips(cmov|lsp|cbop)"
    r"|xthead(b[abs]|condmov|f?memidx|mac|mempair)|xcv(alu|bi|bitmanip|mac|mem)|xqc.*"
)
"""Rarer extensions, most of them one vendor's, for which LLVM emits instructions unasked."""

_PROFILES = {
    r"rv[ab]2[23][su]64": {"zba", "zbb", "zbs"},
    r"rv[ab]23[su]64": {"zcb", "zfa", "zicond"},
    r"rva23[su]64": {"v", "zvbb", "zvkb"},
}
"""LLVM turns on a profile's extensions, but clang does not list them."""

# The first returns the bytes in a register. The draft RVV 0.7 knows no `ta`, and returns 0.
_SET_LENGTH = "vsetvli a0, zero, e8, m1, ta, ma"
_SAMPLES = {
    "v": _SET_LENGTH,
    "zvbb": f"{_SET_LENGTH}; vclz.v v1, v1",
    "zvkb": f"{_SET_LENGTH}; vandn.vv v1, v1, v1",
    "f": "fmv.w.x ft0, a0",
    "d": "fcvt.d.w ft0, a0",
    "zfa": "fli.s ft0, 1.0",
    "zba": "sh1add a0, a0, a0",
    "zbb": "clz a0, a0",
    "zbs": "bset a0, a0, a0",
    "zbkb": "packh a0, a0, a0",
    "zcb": "c.not a0",
    "zicond": "czero.eqz a0, a0, a0",
    "xventanacondops": "vt.maskc a0, a0, a0",
    "xandesperf": "nds.lea.h a0, a0, a0",
    "xtheadba": "th.addsl a0, a0, a0, 1",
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
    for profile, extensions in _PROFILES.items():
        if any(re.fullmatch(profile, each) for each in features):
            features |= extensions
    needed = riscv.used_extensions(features).union(filter(_ALSO_USED.fullmatch, features))
    if "v" not in features:
        return needed | (features & {"zve32x"})
    bits = riscv.vector_length(features)
    return needed | {f"zvl{bits}b"} if bits > _LENGTHS[0] else needed


def _beyond_qemu(target: Target) -> frozenset[str]:
    return _needed(target).difference(_FLAGS, (f"zvl{bits}b" for bits in _LENGTHS))


def _qemu_cpu(target: Target) -> str:
    needed, bits = _needed(target), riscv.vector_length(target.enabled_features)
    flags = [f"{name}={'on' if name in needed else 'off'}" for name in _FLAGS]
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
    beyond_qemu=_beyond_qemu,
    query=_query,
    longer_vectors=_longer_vectors,
)
