"""The numerical kernel, and activations about which the solver can assume nothing."""

import copy
import functools
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate

import statmech as sm
from tests.statmech.oracle import Exact, brute_force, mp

from_function = sm.Activation.from_function
ODD_THINGS = {
    "abs": (np.abs, [0]),
    "square": (np.square, []),
    "sin 2x": (lambda x: np.sin(2 * x), []),
    "step": (lambda x: x > 0, [0]),
    "leaky": (lambda x: np.maximum(x, 0.2 * x), [0]),
    "shifted": (lambda x: np.maximum(x - 1, 0), [1]),
    "ELU": (lambda x: np.where(x > 0, x, np.expm1(x)), [0]),
    "hard tanh": (lambda x: np.clip(x, -1, 1), [-1, 1]),
    "He3": (lambda x: x**3 - 3 * x, []),
    "two scales": (lambda x: 0.3 * x * x + np.sin(4 * x), []),
}
KNOWN_KERNELS = {
    "sin 2x": lambda c: mp.sinh(4 * c) / mp.exp(4),
    "step": lambda c: mp.asin(c) / (2 * mp.pi) + 0.25,
}


@functools.cache
def odd(name, K=None):
    f, kinks = ODD_THINGS[name]
    return from_function(f, kinks=kinks, name=name) if K is None else sm.SoftCommittee(odd(name), K)


@pytest.mark.parametrize(
    "g", [sm.GELU(0.05), sm.GELU(1000), sm.Erf(0.05), sm.ErfGELU(1000, 0.5), sm.ReLU()], ids=str
)
def test_closed_forms_through_the_numerical_kernel(g):
    numerical = from_function(g, kinks=[0] if g == sm.ReLU() else [])
    assert numerical.error < 1e-10
    alpha, Delta = np.geomspace(1e-3, 1e6, 30), [-0.3, 1e-7, 0.5, 0.9, 1 - 1e-6]
    for K in (1, 5, math.inf):
        exact, machine = sm.SoftCommittee(g, K), sm.SoftCommittee(numerical, K)
        assert machine.transition().to_dict() == pytest.approx(
            exact.transition().to_dict(), rel=1e-9, nan_ok=True
        )
        for branch in ("equilibrium", "unspecialized", "antispecialized"):
            ours, theirs = (m.learning_curve(alpha, branch).to_dict() for m in (machine, exact))
            for name in ("R", "S", "C"):
                assert ours[name] == pytest.approx(theirs[name], abs=1e-9, nan_ok=True)
            for name in ("eps_g", "free_energy"):
                assert ours[name] == pytest.approx(theirs[name], rel=1e-8, abs=0, nan_ok=True)
        if K > 1:
            assert machine.alpha_at(Delta) == pytest.approx(exact.alpha_at(Delta), rel=1e-8, nan_ok=True)


@pytest.mark.parametrize("gamma", [0.05, 1000])
def test_swish_near_perfect_learning(gamma):
    """There ε_g → k′(1)(1 − R) with k′(1) = E[g′²], which a truncated Hermite series gets wrong."""
    with mp.workdps(20):

        def square_slope(x):
            gate = 1 / (1 + mp.exp(-gamma * x))
            return (gate + gamma * x * gate * (1 - gate)) ** 2 * mp.npdf(x)

        expected = mp.quad(square_slope, [-12, -1, -0.05, -0.005, 0, 0.005, 0.05, 1, 12])
    gap = 2.0**-50
    eps = sm.SoftCommittee(sm.Swish(gamma), 1).generalization_error(1 - gap)
    assert eps / gap == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(("name", "K"), [*((name, 5) for name in ODD_THINGS), ("sin 2x", 2), ("He3", 2)])
def test_equilibrium_against_brute_force(name, K):
    machine = odd(name, K)
    t = machine.transition()
    curve = machine.learning_curve(t.alpha_c * np.array([0.99, 1.01, 2]))
    assert curve.phase.tolist() == ["unspecialized", "specialized", "specialized"]
    assert curve.free_energy == pytest.approx(
        [brute_force(machine, alpha)[0] for alpha in curve.alpha], rel=1e-9
    )
    assert machine.alpha_at(curve.R[2] - curve.S[2]) == pytest.approx(curve.alpha[2], rel=1e-9)


@pytest.mark.parametrize("name", KNOWN_KERNELS)
def test_alpha_c_against_a_known_kernel(name):
    machine = odd(name, 5)
    alpha_c, exact = machine.transition().alpha_c, Exact(machine, KNOWN_KERNELS[name])
    states = [machine.learning_curve(alpha_c, branch) for branch in ("specialized", "unspecialized")]
    one, other = (exact.refine(alpha_c, state.R, state.S, state.C) for state in states)
    assert (
        abs((one["free_energy"] - other["free_energy"]) / (one["eps_g"] - other["eps_g"])) < 1e-10 * alpha_c
    )


@pytest.mark.parametrize(("name", "alpha_c"), [("abs", math.pi / 2), ("square", 0.25)])
def test_even_functions_specialize_continuously(name, alpha_c):
    t = odd(name, 5).transition()
    assert t.continuous
    assert (t.alpha_s, t.alpha_c, t.alpha_d) == pytest.approx((alpha_c,) * 3, rel=1e-12)


def test_a_sine_jumps_even_with_two_units():
    t = odd("sin 2x", 2).transition()
    assert not t.continuous
    assert t.jump == pytest.approx(abs(brute_force(t.machine, t.alpha_c * (1 + 1e-6))[1]), abs=1e-4)


def test_a_single_unit_may_jump_too():
    machine = sm.SoftCommittee(from_function(lambda x: np.sin(3 * x)), 1)
    curve, continued = machine.learning_curve([3, 4]), machine.learning_curve([3, 4], "unspecialized")
    assert curve.free_energy == pytest.approx([brute_force(machine, alpha)[0] for alpha in (3, 4)], rel=1e-9)
    assert curve.R[1] > 0.9 > 0.1 > continued.R[1]


@pytest.mark.parametrize("K", [1, 4])
def test_a_linear_network_has_a_curve_and_no_transition(K):
    machine = sm.SoftCommittee(from_function(lambda x: x), K)
    assert machine.transition().alpha_c == math.inf
    assert machine.learning_curve(3).free_energy == pytest.approx(
        brute_force(machine, 3, lambda c: c)[0], rel=1e-10
    )
    assert np.isnan(machine.learning_curve(3, "specialized").R)


def test_scalar_and_torch_functions():
    torch = pytest.importorskip("torch")
    expected = sm.Tanh().hermite(8)
    for f in (math.tanh, torch.tanh, torch.nn.Tanh(), lambda x: x.tanh()):
        g = from_function(f)
        assert g.hermite(8) == pytest.approx(expected, abs=1e-14)
        assert g.derivative([-20, 0.3]) == pytest.approx(sm.Tanh().derivative([-20, 0.3]), abs=1e-10)
    module = torch.nn.PReLU(init=0.25)
    g = from_function(module, kinks=[0])
    assert g.kernel(0.9) == pytest.approx(sm.LeakyReLU(0.25).kernel(0.9), rel=1e-12)
    assert module.weight.dtype == torch.float32
    assert module.training


def test_statmech_imports_nothing_heavy():
    program = (
        "import sys, math, scipy.special; needed = set(sys.modules); import statmech as sm;"
        "sm.SoftCommittee(sm.Activation.from_function(math.tanh), math.inf).learning_curve(1);"
        "sm.SoftCommittee(sm.Tanh(), 2).learning_curve([1, 100]);"  # only a search of the ansatz needs numba
        "heavy = {'torch', 'matplotlib', 'numba', 'mpmath', 'scipy.optimize', 'scipy.sparse'};"
        "print(*heavy & (sys.modules.keys() - needed))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""


def test_an_undeclared_kink_is_reported():
    with pytest.warns(UserWarning, match=r"undeclared kinks.*kinks=\[0.3\]"):
        g = from_function(lambda x: np.maximum(x - 0.3, 0))
    declared = from_function(lambda x: np.maximum(x - 0.3, 0), kinks=[0.3])
    assert g.kernel(0.95) == pytest.approx(declared.kernel(0.95), rel=1e-8)


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (lambda x: 3.0, ValueError, "constant"),
        (np.zeros_like, ValueError, "constant"),
        (lambda x: np.exp(x * x), ValueError, "finite variance"),
        (lambda x: math.exp(x * x), ValueError, "finite variance"),
        (np.log, ValueError, "NaN"),
        (math.sqrt, ValueError, "NaN"),
        (lambda x: np.tanh(x.astype(np.float32)), ValueError, "float32"),
        (lambda x: x - np.mean(x), ValueError, "each input alone"),
        (lambda x: 1j * x, TypeError, "one real number"),
        ("tanh", TypeError, "f must be a function"),
    ],
)
def test_refusals_give_the_reason(f, error, words):
    with pytest.raises(error, match=words):
        from_function(f)


@pytest.mark.parametrize(
    "use",
    [
        lambda g: g(0.3),
        lambda g: g.derivative(0.3),
        lambda g: g.hermite(3),
        lambda g: g.kernel(0.5, q1=2),
        lambda g: (2 * g)(0.3),
        copy.deepcopy,
    ],
)
def test_a_function_that_has_changed_is_refused(use):
    setting = {"a": 1}
    g = sm.Activation.from_function(lambda x: np.tanh(setting["a"] * x))
    setting["a"] = 1 + 1e-9
    with pytest.raises(RuntimeError, match="has changed since from_function took it"):
        use(g)
    assert g.kernel(0.5) == pytest.approx(sm.Tanh().kernel(0.5), rel=1e-13)


def test_a_step_that_has_moved_a_little_is_refused():
    threshold = 0.5
    g = sm.Activation.from_function(lambda x: 1.0 * (x > threshold), kinks=[threshold])
    threshold = 0.501
    with pytest.raises(RuntimeError, match="has changed"):
        g(0)


def test_a_torch_function_under_another_default_device():
    torch = pytest.importorskip("torch")
    with torch.device("meta"):
        g = sm.Activation.from_function(lambda x: torch.maximum(x, torch.zeros(())), kinks=[0])
        assert g(2.0) == 2


def test_a_staircase_against_its_orthant_probabilities():
    kinks = np.linspace(-2.2, 2.2, 23)
    g = sm.Activation.from_function(lambda x: np.searchsorted(kinks, x), kinks=kinks)
    c = 0.97

    def slope(angle):  # Plackett: the derivative of each orthant probability is the density at its corner
        a, b, rho = kinks[:, None], kinks, math.sin(angle)
        return np.exp(-(a * a + b * b - 2 * rho * a * b) / (2 - 2 * rho * rho)).sum() / (2 * math.pi)

    expected, _ = integrate.quad(slope, 0, math.asin(c), epsabs=0, epsrel=1e-13)
    assert g.kernel(c) - g.kernel(0) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    ("kinks", "words"),
    [
        (np.linspace(-3, 3, 1000), "at most 580 entries"),
        (np.sort(np.random.default_rng(0).normal(size=255)), "different distances"),
    ],
)
def test_too_many_kinks_are_refused_before_the_kernel_is_integrated(kinks, words):
    sizes = []

    def staircase(x):
        sizes.append(x.size)
        return np.searchsorted(kinks, x)

    with pytest.raises(ValueError, match=words):
        sm.Activation.from_function(staircase, kinks=kinks)
    assert sum(sizes) < 10**6
