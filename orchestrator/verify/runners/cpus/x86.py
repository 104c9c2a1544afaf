"""x86-64 CPUs."""

from collections.abc import Sequence
from dataclasses import replace

from orchestrator.target import cpuid
from orchestrator.target.model import Target
from orchestrator.verify.runners.cpus.model import Family, Query

# LLVM's name to QEMU's, for the features in `cpuid` that QEMU emulates.
_FLAGS = {"sse3": "pni", "sahf": "lahf-lm", "bmi": "bmi1", "lzcnt": "abm"}
_FLAGS |= {name: name for name in ("ssse3", "sse4.1", "sse4.2", "sse4a", "popcnt", "movbe")}
_FLAGS |= {name: name for name in ("avx", "avx2", "fma", "f16c", "bmi2", "adx")}

_QUERY = r"""
unsigned long __orch_ask_cpu(unsigned leaf, unsigned subleaf, unsigned index) {
    unsigned r[4];
    __asm__("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf & 1u << 31));
    if (leaf > r[0]) return 0;
    __asm__("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf), "c"(subleaf));
    return r[index];
}
"""


def _needed(target: Target) -> frozenset[str]:
    return cpuid.tested_features(target).union(cpuid.untestable_features(target))


def _qemu_cpu(target: Target) -> str:
    features = target.enabled_features
    flags = (f"{q}={'on' if f in features else 'off'}" for f, q in _FLAGS.items())
    saves_state = f"xsave={'on' if cpuid.xcr0_mask(target) else 'off'}"
    # Without `enforce`, QEMU only warns of a feature that it lacks.
    return ",".join(["qemu64", *flags, saves_state, "enforce"])


def _query(target: Target) -> Query | None:
    bits = []
    for feature in _needed(target):
        masks = cpuid.cpuid_masks(replace(target, enabled_features=frozenset([feature])))
        bits += [(feature, word, mask) for word, mask in masks.items()]

    def lacking(answers: Sequence[int | None]) -> frozenset[str]:
        pairs = zip(bits, answers, strict=True)
        return frozenset(feature for (feature, _, mask), word in pairs if not (word or 0) & mask)

    return Query(_QUERY, [tuple(word) for _, word, _ in bits], lacking) if bits else None


X86 = Family(
    needed=_needed,
    qemu_cpu=_qemu_cpu,
    beyond_qemu=lambda target: _needed(target).difference(_FLAGS),
    qemu_features=cpuid.tested_features,
    query=_query,
)
