import pytest

from orchestrator.tuning.comparison import Comparison, Role

QUIET = [100] * 5


@pytest.mark.parametrize(
    ("control", "incumbent", "challenger", "winner"),
    [
        (QUIET, None, None, Role.DEFAULT),
        (QUIET, None, [96] * 5, Role.CHALLENGER),
        (QUIET, None, [98] * 5, Role.DEFAULT),
        (QUIET, None, [80, 80, 101, 80, 80], Role.DEFAULT),
        ([104, 96, 104, 96, 100], None, [94] * 5, Role.DEFAULT),
        ([104, 96, 104, 96, 100], None, [90] * 5, Role.CHALLENGER),
        (QUIET, [90] * 5, [88] * 5, Role.INCUMBENT),
        (QUIET, [90] * 5, [85] * 5, Role.CHALLENGER),
        (QUIET, [102] * 5, None, Role.INCUMBENT),
        (QUIET, [110] * 5, None, Role.DEFAULT),
        (QUIET, [110] * 5, [99] * 5, Role.DEFAULT),
    ],
)
def test_a_plan_stays_unless_it_is_beaten_beyond_the_noise(control, incumbent, challenger, winner):
    times = {Role.DEFAULT: QUIET, Role.CONTROL: control}
    times |= {Role.INCUMBENT: incumbent, Role.CHALLENGER: challenger}
    trials = [{role: each[i] for role, each in times.items() if each} for i in range(5)]
    assert Comparison(trials).winner is winner
