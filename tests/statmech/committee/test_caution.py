"""The warning that the annealed approximation is out of its depth."""

import math

import pytest
from scipy import optimize

import statmech as sm

COLD = sm.SoftCommittee(sm.GELU(), 8, beta=100, approximation="annealed")


@pytest.mark.parametrize(
    "call",
    [
        COLD.transition,
        COLD.transitions,
        lambda: COLD.learning_curve(100),
        lambda: sm.phase_diagram(COLD.g, K=8, beta=[0.1, 100], approximation="annealed"),
    ],
)
def test_a_cold_machine_warns_once_at_the_callers_line_and_in_its_print(call):
    with pytest.warns(sm.ApproximationWarning, match="annealed approximation is unreliable") as caught:
        result = call()
    assert [warning.filename for warning in caught] == [__file__]
    assert "Caution" in str(result)


def test_no_warning_where_the_error_is_small():
    assert not COLD.learning_curve(1000).caution
    assert not sm.SoftCommittee(sm.GELU(), 8, beta=0.5, approximation="annealed").transition().caution


@pytest.mark.filterwarnings("ignore::statmech.ApproximationWarning")
@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("g", [sm.GELU(), sm.ReLU(), sm.Erf()], ids=str)
def test_it_starts_where_the_transition_is_about_a_tenth_from_the_replica_result(g, noise):
    def transition(beta, approximation="annealed"):
        return sm.SoftCommittee(
            g, math.inf, beta=beta, approximation=approximation, label_noise=noise
        ).transition()

    beta = optimize.bisect(lambda beta: bool(transition(beta).caution) - 0.5, 0.1, 20, rtol=0.01)
    assert 1.04 < transition(beta).alpha_c / transition(beta, "replica").alpha_c < 1.13
