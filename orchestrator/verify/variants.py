"""Verifies a library with variants, always through its public functions.

It runs once as a user's program would, to see that it chooses well and that the arguments of a
first call arrive. Then each variant gets all its trials, on a runner that has its instructions,
with the driver setting the choice beforehand.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

from orchestrator.manifest import Manifest, Status, Verification
from orchestrator.target.model import ObjectFormat
from orchestrator.target.variants import choice_symbol, name_symbol
from orchestrator.verify.link.parts import Driver
from orchestrator.verify.protocol import Buffer, Call, Case, Report
from orchestrator.verify.trial import Subject, Trial

_ASK = "__orch_ask_variant"
_SOURCE = """
extern int choice __asm__("{prefix}{choice}");
const char *name(void) __asm__("{prefix}{name}");
void {ask}(__SIZE_TYPE__ number, char *copy, __SIZE_TYPE__ size) {{
    if (number) choice = number;
    for (const char *at = name(); *at && size--;) *copy++ = *at++;
}}
"""


@dataclass
class Question:
    """Has the driver ask the library which variant it runs."""

    recipe_name: str
    names: Sequence[str]
    """Of all variants, in the library's order."""
    imposed: str | None = None
    """None leaves the choice to the library."""
    answer: str | None = None

    def extend(self, driver: Driver, subjects: Sequence[Subject]) -> tuple[Driver, list[Subject]]:
        source = _SOURCE.format(
            prefix="_" if driver.target.object_format is ObjectFormat.MACHO else "",
            choice=choice_symbol(self.recipe_name),
            name=name_symbol(self.recipe_name),
            ask=_ASK,
        )
        asking = Subject(name_symbol(self.recipe_name), partial(self._trials, len(driver.symbols)))
        driver = replace(driver, symbols=[*driver.symbols, _ASK], more_source=source)
        if self.imposed:
            return driver, [asking, *subjects]
        # Asked last, so that it is a kernel's call that makes the choice.
        return driver, [*(replace(s, trials=_first_of(s)) for s in subjects), asking]

    def _trials(self, function: int) -> Iterator[Trial]:
        allowed = [self.imposed] if self.imposed else self.names

        def wrong_answer(report: Report, _: Sequence[int]) -> str | None:
            self.answer = report.contents["name"].rstrip(b"\0").decode(errors="replace")
            if self.answer in allowed:
                return None
            return f"returned {self.answer!r}, expected {' or '.join(allowed)}"

        number = self.names.index(self.imposed) + 1 if self.imposed else 0
        size = max(map(len, self.names)) + 1
        copy = Buffer("name", bytes(size), b"\xff", 0)
        case = Case((copy,), (Call(function, (number, copy.name, size)),), size)
        yield Trial("asked for its variant", case, wrong_answer)


def judge_whole(free: Manifest, variants: Sequence[Manifest]) -> Manifest:
    """`free` has the verdicts of the run in which the library chose."""
    labels, runs = [*(each.target.name for each in variants), "dispatch"], [*variants, free]
    by_symbol = {
        same[0].symbol: _worst(labels, [each.verification for each in same])
        for same in zip(*(run.functions for run in runs), strict=True)
    }
    overall = _worst(labels, [run.verification for run in runs])
    return free.judged(overall, by_symbol).with_variants(variants)


def _worst(labels: Sequence[str], verdicts: Sequence[Verification]) -> Verification:
    """The last verdict is that of the free run, which has too few trials for a digest."""
    *variants, free = verdicts
    for status in (Status.FAILED, Status.NOT_RUN):
        sharing = defaultdict(list)
        for label, verdict in zip(labels, verdicts, strict=True):
            if verdict.status is status:
                sharing[verdict.reason].append(label)
        if sharing:
            reason = "; ".join(f"{', '.join(names)}: {text}" for text, names in sharing.items())
            first = next(each for each in verdicts if each.status is status)
            return first.model_copy(update={"reason": reason, "output_digest": None})
    digest, *others = {each.output_digest for each in variants}
    return free.model_copy(update={"output_digest": None if others else digest})


def _first_of(subject: Subject) -> Callable[[], Iterator[Trial]]:
    return lambda: islice(subject.trials(), 1)
