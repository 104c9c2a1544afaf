"""Looks for a faster plan for one product, within a given time.

Candidates are compiled while time is left. A short race of all and a longer one of the fastest few
pick one challenger. The fastest of many is partly the luckiest, so it must then prove itself in new
trials.
"""

import logging
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

from orchestrator.bench.timer import ROUND_NANOSECONDS
from orchestrator.errors import BuildError
from orchestrator.pipeline.pins import (
    describe_computation,
    explained_lines,
    find_plan,
    in_one_line,
)
from orchestrator.pipeline.replan import fallback_plans, is_faulty, replan
from orchestrator.pipeline.temporary import temporary_folder
from orchestrator.planner.matmul import ranked_plans
from orchestrator.planner.plan import MatmulPlan
from orchestrator.recipe.tuning import condensed
from orchestrator.tuning.candidates import promising_order
from orchestrator.tuning.comparison import LEAST_GAIN, Comparison, Role
from orchestrator.tuning.harness import Candidate, Harness
from orchestrator.tuning.jobs import Job

_MOST_CANDIDATES = 48
_SHORTLIST = 5
_TRIALS = 5
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 20
"""In each race but the first, which screens all candidates and has half as many."""
_RACES_AFTER_SCREENING = _SHORTLIST + 1 + _TRIALS * len(Role)
"""Counting each plan in each."""
_NEAR_TIE = 1.01
"""Among candidates this close to the fastest, the cost model decides: it speaks for all CPUs."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchResult:
    comparison: Comparison
    plans: dict[Role, MatmulPlan]
    tried: int
    """The plans that were timed, with the default."""
    was_cut_short: bool
    """Whether time ran out before the candidates did."""


def search_until(job: Job, aim: float, deadline: float) -> SearchResult:
    """The times are those of `time.monotonic`. At the `deadline` the process ends, since neither
    LLVM nor a long call can be interrupted."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
    with temporary_folder() as folder:
        _log.info("preparing")
        found = Search(job, Harness(job, folder), aim).run()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return found


class Search:
    def __init__(self, job: Job, harness: Harness, aim: float) -> None:
        self._job, self._harness, self._aim = job, harness, aim
        self._ranked = ranked_plans(job.matmul, job.routine.options, job.target.facts)
        default = self._default()
        self._baselines = {Role.DEFAULT: default}
        if incumbent := self._incumbent():
            self._baselines[Role.INCUMBENT] = incumbent
        start = time.monotonic()
        (nanoseconds,) = harness.race({Role.DEFAULT: default}, rounds=1).values()
        race_seconds = time.monotonic() - start
        # On a busy machine a round takes longer than its best time says.
        self._round_seconds = max(nanoseconds / 1e9, ROUND_NANOSECONDS / 1e9, race_seconds / 4)
        affordable = self._seconds_left() / 3 / (_RACES_AFTER_SCREENING * self._round_seconds)
        self._rounds = min(max(int(affordable), _FEWEST_ROUNDS), _MOST_ROUNDS)

    def run(self) -> SearchResult:
        candidates, was_cut_short = self._compile_candidates()
        by_role = self._baselines | {Role.CONTROL: self._baselines[Role.DEFAULT]}
        _log.info("racing %d candidates", len(candidates))
        if challenger := self._pick_challenger(candidates):
            by_role[Role.CHALLENGER] = challenger
        _log.info("confirming")
        trials = [self._harness.race(by_role, self._rounds, number) for number in range(_TRIALS)]
        plans = {role: each.plan for role, each in by_role.items()}
        tried = len(candidates) + len({each.plan for each in self._baselines.values()})
        return SearchResult(Comparison(trials), plans, tried, was_cut_short)

    def _default(self) -> Candidate:
        """What an untuned build has, which is not the first choice if that spills."""
        routine = self._job.routine
        default = self._harness.compile(self._ranked[0])
        plans = {routine.symbol: default.plan}
        for plan in replan([routine], dict(plans), default.measured, self._job.target).values():
            assert isinstance(plan, MatmulPlan)
            default = self._harness.compile(plan)
        if fault := self._harness.fault_of(default):
            raise BuildError(f"the default plan {fault}; `orch build` will say more")
        return default

    def _incumbent(self) -> Candidate | None:
        """None if the entry is stale."""
        job, entry = self._job, self._job.entry
        if not entry or entry.computation not in (None, describe_computation(job.matmul)):
            return None
        offered = chain(self._ranked, fallback_plans(job.routine, job.target.facts))
        plan = find_plan(condensed(entry.plan), job.routine, offered)
        if not isinstance(plan, MatmulPlan):
            return None
        candidate = self._harness.compile(plan)
        return candidate if self._fits_stack(candidate) and self._is_right(candidate) else None

    def _compile_candidates(self) -> tuple[list[Candidate], bool]:
        """Also returns whether time ran out."""
        held = {each.plan for each in self._baselines.values()}
        others = (plan for plan in promising_order(self._ranked) if plan not in held)
        candidates: list[Candidate] = []
        slowest_step = 0.0
        for number, plan in enumerate(islice(others, _MOST_CANDIDATES), 1):
            if candidates and self._seconds_left() < slowest_step + self._racing(len(candidates)):
                return candidates, True
            _log.info("compiling candidate %d", number)
            start = time.monotonic()
            candidate = self._harness.compile(plan)
            spills = is_faulty(self._job.routine, candidate.measured, self._job.target)
            if not spills and self._fits_stack(candidate) and self._is_right(candidate):
                candidates.append(candidate)
            slowest_step = max(slowest_step, time.monotonic() - start)
        return candidates, False

    def _pick_challenger(self, candidates: Sequence[Candidate]) -> Candidate | None:
        """None if no candidate looks as if it could win."""
        baseline = self._baselines.get(Role.INCUMBENT, self._baselines[Role.DEFAULT])
        if len(candidates) > _SHORTLIST:
            first = self._harness.race(dict(enumerate(candidates)), self._rounds // 2)
            candidates = [candidates[i] for i in sorted(first, key=first.__getitem__)[:_SHORTLIST]]
        times = self._harness.race(dict(enumerate([*candidates, baseline])), self._rounds, _TRIALS)
        slowest = min(times[len(candidates)] * (1 - LEAST_GAIN), min(times.values()) * _NEAR_TIE)
        best = [each for i, each in enumerate(candidates) if times[i] <= slowest]
        return min(best, key=lambda each: each.plan.cycles, default=None)

    def _fits_stack(self, candidate: Candidate) -> bool:
        stack_bytes = candidate.measured.functions[self._job.routine.symbol].stack_bytes
        return stack_bytes <= self._job.most_stack_bytes

    def _is_right(self, candidate: Candidate) -> bool:
        if fault := self._harness.fault_of(candidate):
            text = in_one_line(explained_lines(candidate.plan, self._job.routine))
            _log.warning("a plan is left out because it %s, a fault in orch: %s", fault, text)
        return fault is None

    def _racing(self, candidates: int) -> float:
        """The seconds to keep for all races. Each begins with a round or two of warming up."""
        rounds = candidates * (self._rounds // 2 + 2) + _RACES_AFTER_SCREENING * (self._rounds + 2)
        return rounds * self._round_seconds

    def _seconds_left(self) -> float:
        return self._aim - time.monotonic()
