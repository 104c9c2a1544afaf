"""From a triple, a CPU and features to a target. clang knows what each CPU has."""

import functools
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from orchestrator import toolchain
from orchestrator.fields import Mistake, closest, suggest
from orchestrator.target import sve
from orchestrator.target.instruction_set import InstructionSet
from orchestrator.target.known_cpus import KNOWN_CPUS
from orchestrator.target.model import Target
from orchestrator.target.triple import INSTRUCTION_SETS, leaves_profile_open, parse_triple

_BARE_METAL_STACK_BYTES = 1024


class TargetMistakes(Mistake):
    """All that is wrong with a target, each with its key. It reads as the first of them."""

    def __init__(self, mistakes: Sequence[Mistake]) -> None:
        super().__init__(str(mistakes[0]), mistakes[0].suggestion, mistakes[0].key)
        self.mistakes = mistakes


def resolve(
    name: str,
    triple: str,
    cpu: str | None = None,
    features: Sequence[str] = (),
    abi: str | None = None,
    sve_vector_bits: int | None = None,
) -> Target:
    """Each feature has its sign. Raises TargetMistakes."""
    try:
        instruction_set, parsed = parse_triple(triple)
    except Mistake as mistake:
        raise TargetMistakes([mistake]) from None
    if not cpu and leaves_profile_open(triple, parsed):
        message = f"expected a cpu, since {triple} may be a Cortex-M, R or A"
        raise TargetMistakes([Mistake(message, "add one, such as cpu: cortex-m4", "cpu")])
    triple = parsed
    cpu = (cpu or _default_cpu(instruction_set, triple)).lower()
    if mistakes := list(_unknown_names(instruction_set, cpu, features, abi)):
        raise TargetMistakes(mistakes)
    try:
        triple, enabled, _ = _enabled(instruction_set, triple, cpu, features, abi)
        if instruction_set.restores_implied:
            _check_removals(features, enabled)
        asked = [*features, "+sve"] if sve_vector_bits else features
        unwanted = sorted(instruction_set.withheld(triple, asked, enabled))
        without = [*features, *(f"-{each}" for each in unwanted)]
        _, enabled, left_on = _enabled(instruction_set, triple, cpu, without, abi)
        facts = instruction_set.facts(enabled)
        abi = instruction_set.choose_abi(abi, triple, enabled)
    except Mistake as mistake:
        raise TargetMistakes([mistake]) from None
    usable = tuple(each for each in instruction_set.multiply_adds if each.feature in enabled)
    dot_products = tuple(
        each for each in instruction_set.dot_products if enabled.issuperset(each.features.split())
    )
    if facts.needs_aligned_access:
        dot_products = ()  # They load several bytes at once, from any address.
    facts = replace(facts, multiply_adds=usable, dot_products=dot_products)
    if known := KNOWN_CPUS.get(cpu):
        facts = replace(facts, core=known.core, caches=known.caches)
    architecture = instruction_set.architecture
    target = Target(name, architecture, triple, cpu, tuple(features), enabled, facts, abi)
    target = replace(target, withheld_features=(*unwanted, *sorted(left_on)))
    if target.is_bare_metal:
        target = replace(target, facts=replace(facts, default_stack_bytes=_BARE_METAL_STACK_BYTES))
    try:
        return sve.with_sve(target, sve_vector_bits)
    except Mistake as mistake:
        raise TargetMistakes([mistake]) from None


def _enabled(
    instruction_set: InstructionSet, triple: str, cpu: str, features: Sequence[str], abi: str | None
) -> tuple[str, frozenset[str], frozenset[str]]:
    """The normal triple, the features that are on, and those that clang leaves on although they
    need one that was taken away."""
    triple, reported = _ask_clang(_flags(instruction_set, triple, cpu, features, abi))
    enabled = _with_implied(reported, features, instruction_set.implies)
    return triple, enabled, reported - enabled


def _default_cpu(instruction_set: InstructionSet, triple: str) -> str:
    fitting = (cpu for pattern, cpu in instruction_set.default_cpus if re.match(pattern, triple))
    return next(fitting, instruction_set.default_cpu)


def clang_flags(target: Target) -> list[str]:
    instruction_set = INSTRUCTION_SETS[target.architecture]
    features = target.compiler_features
    return list(_flags(instruction_set, target.triple, target.cpu, features, target.abi))


def _flags(
    instruction_set: InstructionSet, triple: str, cpu: str, features: Sequence[str], abi: str | None
) -> tuple[str, ...]:
    return (
        f"--target={triple}",
        f"{instruction_set.cpu_flag}={cpu}",
        *instruction_set.flags(triple, cpu, features),
        *([f"-mabi={abi}"] if abi else []),
        *(word for each in features for word in ("-Xclang", "-target-feature", "-Xclang", each)),
    )


@functools.cache
def _ask_clang(flags: tuple[str, ...]) -> tuple[str, frozenset[str]]:
    """The triple in LLVM's normal form, and the features that are on."""
    arguments = (*flags, "-S", "-emit-llvm", "-o", "-", "-x", "c", "-")
    try:
        module = toolchain.run("clang", *arguments, source="void f(void) {}").stdout
    except toolchain.ToolError as error:
        reason = error.output.strip().partition("\n")[0].rpartition("error: ")[2]
        message = f"expected a CPU and features that suit the triple: {reason}"
        raise Mistake(message, "`orch targets` shows some that do", "cpu") from None
    [triple] = re.findall(r'target triple = "(.*)"', module)
    triple = re.sub(r"(?<=-msvc).*", "", triple)  # The version of a compiler that plays no part.
    features = ",".join(re.findall(r'"target-features"="(.*?)"', module)).split(",")
    return triple, frozenset(each[1:] for each in features if each.startswith("+"))


def _with_implied(
    reported: frozenset[str], written: Sequence[str], implies: Collection[tuple[str, str]]
) -> frozenset[str]:
    """As in LLVM, a feature brings what it needs and takes away what needs it, in order."""
    needed_by = [(needed, feature) for feature, needed in implies]
    related = {feature for pair in implies for feature in pair}
    enabled = _reachable(reported, implies)
    for sign, feature in ((each[0], each[1:]) for each in written if each[1:] in related):
        if sign == "+":
            enabled |= _reachable({feature}, implies)
        else:
            enabled -= _reachable({feature}, needed_by)
    return enabled


def _check_removals(written: Sequence[str], enabled: frozenset[str]) -> None:
    last_signs = {each[1:]: each[0] for each in written}
    for name, sign in last_signs.items():
        if sign == "-" and name in enabled:
            message = f"expected to take {name} away, but another feature of this CPU needs it"
            raise Mistake(
                message,
                "keep it, or start from the triple alone and add what the CPU has",
                "features",
            )


def _reachable(start: Collection[str], edges: Collection[tuple[str, str]]) -> frozenset[str]:
    found = frozenset(start)
    while more := {to for source, to in edges if source in found} - found:
        found |= more
    return found


def _unknown_names(
    instruction_set: InstructionSet, cpu: str, features: Sequence[str], abi: str | None
) -> Iterator[Mistake]:
    """LLVM aborts for an unknown CPU, and only warns of an unknown feature."""
    known_cpus, known_features = _known_names(instruction_set.triple_prefix)
    family = instruction_set.architecture
    if cpu not in known_cpus:
        core = f"name its core as clang's {instruction_set.cpu_flag} does, not the chip or its ISA"
        mend = _nearest(re.sub(r"\+$", "plus", cpu), known_cpus, core)
        if re.search(r"\+\w", cpu):
            mend = "put what follows a + in features; write +nosve as -sve, and +nofp as -fpregs"
        yield Mistake(f"expected a known {family} CPU, got {cpu!r}", mend, "cpu")
    for each in features:
        if each[1:] not in known_features:
            signed = [each[0] + feature for feature in known_features]
            mend = _nearest(each, signed, "name the feature as LLVM's -mattr does")
            if each.startswith("+no") and each[3:] in known_features:
                mend = f"did you mean '-{each[3:]}'?"
            yield Mistake(f"expected a known {family} feature, got {each!r}", mend, "features")
    if abi and abi not in instruction_set.abis:
        mend = suggest(abi, instruction_set.abis) if instruction_set.abis else "leave abi out"
        yield Mistake(f"expected an ABI that {family} leaves open, got {abi!r}", mend, "abi")


def _nearest(word: str, choices: Sequence[str], otherwise: str) -> str:
    close = closest(word, choices, count=3)
    return f"did you mean {' or '.join(map(repr, close))}?" if close else otherwise


@functools.cache
def _known_names(triple_prefix: str) -> tuple[list[str], list[str]]:
    """The CPUs and the features that LLVM lists when asked for the feature `help`."""
    # The assembler, because for wasm the compiler refuses the word before LLVM sees it.
    flags = ("-triple", triple_prefix, "-target-feature", "+help", "-filetype", "null")
    listing = toolchain.run("-cc1as", *flags).stderr
    cpus, _, features = listing.partition("Available features")
    name = re.compile(r"^  (\S+) +- ", re.MULTILINE)
    return name.findall(cpus), name.findall(features)
