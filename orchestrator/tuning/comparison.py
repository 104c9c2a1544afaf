"""Whether measured times show that one plan is faster than another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from statistics import median

LEAST_GAIN = 0.03
"""A smaller one is unlikely to hold on another CPU."""


class Role(Enum):
    DEFAULT = auto()
    """The planner's own choice."""
    CONTROL = auto()
    """A second copy of the default. Whatever tells the two apart is noise."""
    INCUMBENT = auto()
    """The plan that the tuning file has so far."""
    CHALLENGER = auto()


@dataclass(frozen=True)
class Comparison:
    trials: Sequence[Mapping[Role, float]]
    """The nanoseconds of a call, in measurements that did not take part in picking the plans."""

    def time(self, role: Role) -> float:
        return median(trial[role] for trial in self.trials)

    @property
    def noise(self) -> float:
        return median(map(abs, self._gains(Role.CONTROL, Role.DEFAULT)))

    @property
    def winner(self) -> Role:
        """The incumbent, or else the default, stays unless it is clearly beaten."""
        roles = self.trials[0].keys()
        baselines = roles & {Role.DEFAULT, Role.INCUMBENT}
        if Role.CHALLENGER in roles and all(
            self._beats(Role.CHALLENGER, each) for each in baselines
        ):
            return Role.CHALLENGER
        if Role.INCUMBENT in roles and not self._beats(Role.DEFAULT, Role.INCUMBENT):
            return Role.INCUMBENT
        return Role.DEFAULT

    def _beats(self, one: Role, other: Role) -> bool:
        gains = self._gains(one, other)
        return median(gains) >= LEAST_GAIN + self.noise and min(gains) > self.noise

    def _gains(self, one: Role, other: Role) -> list[float]:
        return [1 - trial[one] / trial[other] for trial in self.trials]
