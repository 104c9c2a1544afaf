"""Looks for a faster plan for one product, within a given time.

Candidates are compiled while time is left. A heat and a final pick one challenger. Since the
fastest of many is partly the luckiest, it must then prove itself in new trials.
"""

import logging
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from orchestrator.bench.timer import ROUND_NANOSECONDS
from orchestrator.errors import BuildError
from orchestrator.pipeline.pins import describe_computation, explained_lines, find_plan
from orchestrator.pipeline.replan import is_faulty, replan
from orchestrator.pipeline.temporary import temporary_folder
from orchestrator.planner.matmul import ranked_plans
from orchestrator.planner.plan import MatmulPlan
from orchestrator.recipe.tuning import condensed
from orchestrator.tuning.candidates import promising_order
from orchestrator.tuning.contest import LEAST_GAIN, Contest, Role
from orchestrator.tuning.jobs import Job
from orchestrator.tuning.track import Entrant, Track

_MOST_CANDIDATES = 48
_FINALISTS = 5
_TRIALS = 5
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 20
"""In the final and in each trial. The heat has half as many."""
_RACES_AFTER_HEAT = _FINALISTS + 1 + _TRIALS * len(Role)
"""Counting each plan in each."""
_NEAR_TIE = 1.01
"""Among finalists this close to the fastest, the cost model decides: it speaks for all CPUs."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    contest: Contest
    plans: dict[Role, MatmulPlan]
    tried: int
    """The plans that were timed, with the default."""
    was_cut_short: bool
    """Whether time ran out before the candidates did."""


def search_until(job: Job, aim: float, deadline: float) -> Finding:
    """The times are those of `time.monotonic`. At the `deadline` the process ends, since neither
    LLVM nor a long call can be interrupted."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
    with temporary_folder() as folder:
        _log.info("preparing")
        finding = Search(job, Track(job, folder), aim).run()
    signal.setitimer(signal.ITIMER_REAL, 0)
    return finding


class Search:
    def __init__(self, job: Job, track: Track, aim: float) -> None:
        self._job, self._track, self._aim = job, track, aim
        self._ranked = ranked_plans(job.matmul, job.routine.options, job.target.facts)
        default = self._default()
        self._holders = {Role.DEFAULT: default}
        if incumbent := self._incumbent():
            self._holders[Role.INCUMBENT] = incumbent
        start = time.monotonic()
        (nanoseconds,) = track.race({Role.DEFAULT: default}, rounds=1).values()
        race_seconds = time.monotonic() - start
        # On a busy machine a round takes longer than its best time says.
        self._round_seconds = max(nanoseconds / 1e9, ROUND_NANOSECONDS / 1e9, race_seconds / 4)
        affordable = self._seconds_left() / 3 / (_RACES_AFTER_HEAT * self._round_seconds)
        self._rounds = min(max(int(affordable), _FEWEST_ROUNDS), _MOST_ROUNDS)

    def run(self) -> Finding:
        candidates, was_cut_short = self._compile_candidates()
        entrants = self._holders | {Role.TWIN: self._holders[Role.DEFAULT]}
        _log.info("racing %d candidates", len(candidates))
        if challenger := self._pick_challenger(candidates):
            entrants[Role.CHALLENGER] = challenger
        _log.info("confirming")
        trials = [self._track.race(entrants, self._rounds, number) for number in range(_TRIALS)]
        plans = {role: each.plan for role, each in entrants.items()}
        tried = len(candidates) + len({each.plan for each in self._holders.values()})
        return Finding(Contest(trials), plans, tried, was_cut_short)

    def _default(self) -> Entrant:
        """What an untuned build has, which is not the first choice if that spills."""
        routine = self._job.routine
        default = self._track.compile(self._ranked[0])
        plans = {routine.symbol: default.plan}
        for plan in replan([routine], dict(plans), default.measured, self._job.target).values():
            assert isinstance(plan, MatmulPlan)
            default = self._track.compile(plan)
        if fault := self._track.fault_of(default):
            raise BuildError(f"the default plan {fault}; `orch build` will say more")
        return default

    def _incumbent(self) -> Entrant | None:
        """None if the entry is stale."""
        job, entry = self._job, self._job.entry
        if not entry or entry.computation not in (None, describe_computation(job.matmul)):
            return None
        plan = find_plan(condensed(entry.plan), job.routine, job.target.facts)
        if not isinstance(plan, MatmulPlan):
            return None
        entrant = self._track.compile(plan)
        return entrant if self._fits_stack(entrant) and self._is_right(entrant) else None

    def _compile_candidates(self) -> tuple[list[Entrant], bool]:
        """Also returns whether time ran out."""
        held = {each.plan for each in self._holders.values()}
        others = (plan for plan in promising_order(self._ranked) if plan not in held)
        candidates: list[Entrant] = []
        slowest_step = 0.0
        for number, plan in enumerate(islice(others, _MOST_CANDIDATES), 1):
            if candidates and self._seconds_left() < slowest_step + self._racing(len(candidates)):
                return candidates, True
            _log.info("compiling candidate %d", number)
            start = time.monotonic()
            entrant = self._track.compile(plan)
            spills = is_faulty(self._job.routine, entrant.measured, self._job.target)
            if not spills and self._fits_stack(entrant) and self._is_right(entrant):
                candidates.append(entrant)
            slowest_step = max(slowest_step, time.monotonic() - start)
        return candidates, False

    def _pick_challenger(self, candidates: Sequence[Entrant]) -> Entrant | None:
        """None if no candidate looks as if it could win."""
        holder = self._holders.get(Role.INCUMBENT, self._holders[Role.DEFAULT])
        if len(candidates) > _FINALISTS:
            heat = self._track.race(dict(enumerate(candidates)), self._rounds // 2)
            candidates = [candidates[i] for i in sorted(heat, key=heat.__getitem__)[:_FINALISTS]]
        final = self._track.race(dict(enumerate([*candidates, holder])), self._rounds, _TRIALS)
        slowest = min(final[len(candidates)] * (1 - LEAST_GAIN), min(final.values()) * _NEAR_TIE)
        best = [each for i, each in enumerate(candidates) if final[i] <= slowest]
        return min(best, key=lambda each: each.plan.cycles, default=None)

    def _fits_stack(self, entrant: Entrant) -> bool:
        stack_bytes = entrant.measured.functions[self._job.routine.symbol].stack_bytes
        return stack_bytes <= self._job.most_stack_bytes

    def _is_right(self, entrant: Entrant) -> bool:
        if fault := self._track.fault_of(entrant):
            text = " / ".join(map(str.strip, explained_lines(entrant.plan, self._job.routine)))
            _log.warning("a plan is left out because it %s, a fault in orch: %s", fault, text)
        return fault is None

    def _racing(self, candidates: int) -> float:
        """The seconds to keep for all races. Each begins with a round or two of warming up."""
        rounds = candidates * (self._rounds // 2 + 2) + _RACES_AFTER_HEAT * (self._rounds + 2)
        return rounds * self._round_seconds

    def _seconds_left(self) -> float:
        return self._aim - time.monotonic()
