import copy
import math
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import statmech as sm
from nn import experiments as ex

HARD_TANH = sm.Activation.from_function(lambda x: np.clip(x, -1, 1), kinks=[-1, 1], name="hard tanh")
BUILT_IN = [
    sm.GELU(0.7),
    sm.Erf(1.6),
    sm.ErfGELU(1.3, 0.3),
    sm.ErfGELU(delta=1),
    sm.ReLU(),
    sm.LeakyReLU(-0.2),
    sm.LeakyReLU(1),
    sm.Tanh(),
    sm.Swish(2),
    sm.Softplus(),
    sm.Erf().normalized(),
]
FROM_FUNCTIONS = [
    HARD_TANH,
    HARD_TANH.normalized(),
    sm.Activation.from_function(math.sin),
    sm.Activation.from_function(torch.nn.Mish()),
]


def seeded(seed):
    return torch.Generator().manual_seed(seed)


def committee(g, K=3, N=4, seed=0, **options):
    return ex.Committee(g, K, N, generator=seeded(seed), dtype=torch.float64, **options)


def as_function_of_weight(net):
    inputs = torch.randn(7, net.N, generator=seeded(1), dtype=torch.float64)
    return lambda weight: torch.func.functional_call(net, {"weight": weight}, inputs)


@pytest.mark.parametrize("g", BUILT_IN + FROM_FUNCTIONS, ids=str)
def test_output_and_gradient(g):
    net = committee(g)
    inputs = torch.randn(2, 50, 4, generator=seeded(2), dtype=torch.float64) * torch.tensor([[[1]], [[15]]])
    fields = inputs.numpy() @ net.weight.detach().numpy().T / 2
    assert_allclose(net(inputs).detach(), g(fields).sum(-1) / math.sqrt(3), rtol=1e-13, atol=1e-13)
    assert torch.autograd.gradcheck(as_function_of_weight(net), net.weight, atol=1e-8, rtol=1e-7)
    assert net.float()(inputs.float()).dtype == torch.float32


@pytest.mark.parametrize("g", BUILT_IN, ids=str)
def test_second_derivatives(g):
    net = committee(g)
    assert torch.autograd.gradgradcheck(as_function_of_weight(net), net.weight)


def test_second_derivatives_of_a_plain_function_are_refused_not_wrong():
    net = committee(FROM_FUNCTIONS[2])
    f = as_function_of_weight(net)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.functional.hessian(lambda w: f(w).square().sum(), net.weight)


@pytest.mark.parametrize(("g", "slope"), [(sm.ReLU(), 0), (sm.LeakyReLU(0.1), 0.1)])
def test_gradient_at_a_kink_is_from_the_left(g, slope):
    net, x = committee(g, 1, 1), torch.zeros(1, dtype=torch.float64, requires_grad=True)
    torch.nn.init.ones_(net.weight)
    net(x).backward()
    assert x.grad.item() == slope


def test_overlaps():
    student, teacher = committee(sm.GELU(), 2, 4), committee(sm.GELU(), 1, 4).float()
    student.weight.data = torch.tensor([[1.0, 1, 1, 1], [2, 0, 0, 0]], dtype=torch.float64)
    teacher.weight.data = torch.tensor([[0.0, -2, 0, 0]])
    Q, R = student.overlaps(teacher)
    assert (Q.tolist(), R.tolist()) == ([[1, 0.5], [0.5, 1]], [[-0.5], [0]])
    assert Q.requires_grad


def test_first_weights_are_on_their_spheres_and_seeded():
    net, teacher = committee(sm.GELU(), 6, 4), committee(sm.GELU(), 4, 4, orthonormal=True)
    assert_allclose(net.overlaps(net)[0].diag().detach(), 1, rtol=1e-14)
    assert_allclose(teacher.overlaps(teacher)[0].detach(), np.eye(4), atol=1e-14)
    assert torch.equal(net.weight, committee(sm.GELU(), 6, 4).weight)
    assert not torch.equal(net.weight, committee(sm.GELU(), 6, 4, seed=1).weight)


def test_generalization_error_against_monte_carlo():
    student, teacher = committee(sm.Tanh(), 3, 6), committee(sm.ReLU(), 2, 6, seed=1)
    student.weight.data *= 1.3
    inputs = torch.randn(200_000, 6, generator=seeded(2), dtype=torch.float64)
    errors = (student(inputs) - teacher(inputs)).detach().numpy() ** 2 / 2
    assert abs(student.generalization_error(teacher) - errors.mean()) < 4 * errors.std() / 200_000**0.5


def test_learns_its_teacher_by_gradient_descent():
    teacher, student = committee(HARD_TANH, 2, 8, orthonormal=True), committee(HARD_TANH, 2, 8, seed=1)
    inputs = torch.randn(300, 8, generator=seeded(2), dtype=torch.float64)
    labels = teacher(inputs).detach()
    for _ in range(300):
        (gradient,) = torch.autograd.grad((student(inputs) - labels).square().mean(), student.weight)
        student.weight.data -= 6 * gradient
        student.normalize_()
    assert_allclose(student.overlaps(teacher)[1].detach().max(1).values, 1, atol=1e-3)


def test_copies_and_prints():
    net, inputs = ex.Committee(sm.Swish()), torch.randn(3, 100)
    assert repr(net) == "Committee(Swish(gamma=1.0), K=5, N=100)"
    assert list(net.state_dict()) == ["weight"]
    for twin in (copy.deepcopy(net), pickle.loads(pickle.dumps(net))):
        assert torch.equal(twin(inputs), net(inputs))


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"g": torch.tanh}, TypeError, "g must be an Activation"),
        ({"K": math.inf}, ValueError, "K must be an integer"),
        ({"N": 0}, ValueError, "N must be an integer"),
        ({"K": 10**6, "N": 10**6}, ValueError, r"K \* N must be at most"),
        ({"K": 5, "N": 4, "orthonormal": True}, ValueError, "K must be at most N"),
        ({"generator": 0}, TypeError, "generator must be"),
        ({"dtype": torch.int64}, TypeError, "dtype must be floating-point"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        ex.Committee(**{"g": sm.GELU()} | options)


def test_bad_calls():
    net = ex.Committee(sm.GELU(), 2, 4)
    with pytest.raises(ValueError, match=r"inputs must have shape \(..., 4\)"):
        net(torch.zeros(4, 3))
    with pytest.raises(TypeError, match="inputs must be a torch"):
        net(np.zeros(4))
    with pytest.raises(ValueError, match="teacher must have the student's N"):
        net.overlaps(ex.Committee(sm.GELU(), 2, 5))
    with pytest.raises(TypeError, match="teacher must be a Committee"):
        net.generalization_error(net.weight)
    net.weight.data *= torch.tensor([[0], [3]])
    before = net.weight.clone()
    with pytest.raises(ValueError, match="nonzero"):
        net.normalize_()
    assert torch.equal(net.weight, before)
