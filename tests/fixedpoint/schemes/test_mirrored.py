"""The mirrored scheme and Kaiming's, in NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fixedpoint as fp
import statmech as sm

EVEN_UP_TO_LINEAR = [sm.GELU(), sm.ReLU(), sm.Swish(), sm.Softplus(), sm.LeakyReLU(0.3), 3 * sm.GELU()]


def forward(matrices, g, x):
    *hidden, last = matrices
    for W in hidden:
        x = g(W @ x)
    return last @ x


@pytest.mark.parametrize("g", EVEN_UP_TO_LINEAR, ids=repr)
def test_a_thousand_layers_are_an_orthogonal_matrix(g):
    matrices = list(fp.weights([4, *[8, 9, 13] * 333, 4], "mirrored", activation=g, rng=0))
    product, x = forward(matrices, g, np.eye(4)), np.random.default_rng(1).normal(0, 3, (4, 20))
    np.testing.assert_allclose(product.T @ product, np.eye(4), atol=1e-11)
    np.testing.assert_allclose(forward(matrices, g, x), product @ x, atol=1e-11)


@given(st.integers(1, 9), st.lists(st.integers(2, 11), max_size=5), st.integers(1, 9))
def test_any_widths_keep_the_size_and_the_rank_up_to_half_the_narrowest(first, hidden, last):
    g = sm.GELU()
    product = forward(fp.weights([first, *hidden, last], "mirrored", activation=g, rng=0), g, np.eye(first))
    singular, rank = np.linalg.svd(product, compute_uv=False), min(first, last, *(n // 2 for n in hidden))
    np.testing.assert_allclose(singular[:rank], singular[0])
    np.testing.assert_allclose(singular[rank:], 0, atol=1e-12)
    assert np.sum(product**2) / last == pytest.approx(1)


def test_the_blocks_are_those_of_the_formula():
    first, middle, last = fp.weights([3, 6, 6, 3], "mirrored", activation=sm.LeakyReLU(0.25), rng=0)
    U = middle[:3, :3]
    assert np.array_equal(middle, np.block([[U, -U], [-U, U]]))
    assert np.array_equal(first[:3], -first[3:])
    assert np.array_equal(last[:, :3], -last[:, 3:])
    np.testing.assert_allclose(np.linalg.svd(U, compute_uv=False), 1 / 1.25)


def test_any_other_activation_passes_a_small_signal():
    g = sm.Mish()
    product = forward(fp.weights([3, *[6] * 50, 3], "mirrored", activation=g, rng=0), g, 1e-4 * np.eye(3))
    np.testing.assert_allclose(np.linalg.svd(product, compute_uv=False), 1e-4, rtol=1e-5)


@pytest.mark.parametrize(
    ("widths", "g", "message"),
    [
        ([4, 4, 4], None, "Tanh.* is odd"),
        ([4, 4, 4], sm.Erf(), "is odd"),
        ([4, 4, 4], sm.Activation.from_function(np.square), "pass no signal"),
        ([4, 4, 4], sm.Activation.from_function(lambda x: np.maximum(x, 0) ** 2, kinks=[0]), "no signal"),
        ([4, 1, 4], sm.GELU(), "at least 2 in each hidden layer"),
    ],
)
def test_what_it_does_not_suit_is_refused_at_the_call(widths, g, message):
    with pytest.raises(ValueError, match=message):
        fp.weights(widths, "mirrored", activation=g)


def test_the_activation_must_be_one():
    with pytest.raises(TypeError, match="activation must be an Activation"):
        fp.propagate([[1.0]], [2], activation=np.tanh)


def test_kaiming_has_its_variance():
    (W,) = fp.weights([400, 100], "kaiming", rng=0)
    assert stats.kstest(W.ravel(), stats.norm(scale=(2 / 400) ** 0.5).cdf).pvalue > 1e-3


def test_propagate_runs_the_activation():
    g, x = sm.ReLU(), np.random.default_rng(0).standard_normal((200, 8))
    run = fp.propagate(x, [16] * 300, "mirrored", activation=g, rng=0)
    after = g(forward(fp.weights([8, *[16] * 300], "mirrored", activation=g, rng=0), g, x.T))
    assert run.variance[-1] == pytest.approx(after.var())
    assert run.saturation[-1] == np.mean(after == 0)
    assert run.variance.min() > 0.25  # that of a rectified normal is 0.34


def test_a_signal_that_overflows_is_an_error():
    with pytest.raises(OverflowError, match="at layer"):
        fp.propagate(np.ones((2, 8)), [8] * 400, "kaiming", activation=10 * sm.LeakyReLU(0.5), rng=0)
