import math
import tracemalloc

import numpy as np
import pytest

import fixedpoint as fp


def normal(*shape):
    return np.random.default_rng(99).standard_normal(shape)


@pytest.mark.parametrize("scheme", ["fixed_point", "isometric", "xavier", "orthogonal"])
@pytest.mark.parametrize("count", [3, 40])
def test_every_field_matches_its_definition(scheme, count):
    x, widths = 2 * normal(count, 5) + 1, [8, 8, 3, 7, 1, 2]
    run = fp.propagate(x, widths, scheme, noise=0.3, rng=1)
    assert run.layer.tolist() == [1, 2, 3, 4, 5, 6]
    for k, W in enumerate(fp.weights([5, *widths], scheme, noise=0.3, rng=1)):
        gains = np.array([[W[i] @ row / row[i % len(row)] for i in range(len(W))] for row in x])
        x = np.tanh(x @ W.T)
        moments = np.linalg.svd(x, compute_uv=False) ** 2
        unit = x / np.linalg.norm(x, axis=1, keepdims=True)
        cosines = (unit @ unit.T)[np.triu_indices(count, 1)]
        expected = {
            "layer": k + 1,
            "range": np.ptp(x),
            "variance": x.var(),
            "rank": moments.sum() ** 2 / np.sum(moments**2),
            "cosine": cosines.mean(),
            "rms_cosine": np.sqrt(np.mean(cosines**2)),
            "gain_above_one": np.mean(gains > 1),
            "saturation": np.mean(np.abs(x) > 0.9),
        }
        assert {name: values[k] for name, values in run.to_dict().items()} == pytest.approx(
            expected, rel=1e-9
        )


@pytest.mark.parametrize("depth", [1, 500, 501, 1234])
def test_at_most_500_layers_are_recorded(depth):
    layers = fp.propagate(normal(2, 2), [2] * depth).layer
    assert (layers[0], layers[-1], len(set(layers))) == (1, depth, min(depth, 500))


def test_recording_does_not_change_the_run():
    full = fp.propagate(normal(9, 4), [4] * 20, rng=0)
    chosen = fp.propagate(normal(9, 4), [4] * 20, rng=0, record=[17, 3, 3])
    assert chosen.layer.tolist() == [3, 17]
    assert chosen.rank.tolist() == full.rank[[2, 16]].tolist()


def test_rank_and_cosine_survive_a_tiny_signal():
    x = normal(20, 6) + 1
    small = fp.propagate(1e-10 * x, [6] * 5, rng=0)
    with np.errstate(all="raise"):
        tiny = fp.propagate(1e-300 * x, [6] * 5, rng=0)
    np.testing.assert_allclose(tiny.rank, small.rank, rtol=1e-12)
    uneven = fp.propagate(np.logspace(-300, -10, 20)[:, None] * x, [6] * 5, rng=0)
    np.testing.assert_allclose([tiny.cosine, uneven.cosine], [small.cosine] * 2, rtol=1e-12)


def test_a_signal_that_underflows_ends_at_rank_zero():
    run = fp.propagate(normal(10, 2), [2] * 4000, "xavier", rng=0)
    assert all(np.isfinite(values).all() for values in run.to_dict().values())
    assert run.range[-1] == run.rank[-1] == run.cosine[-1] == 0
    assert np.all(run.rank[run.range > 0] >= 1 - 1e-12)


def test_rounding_does_not_keep_a_dead_signal_alive():
    run = fp.propagate(1e-300 * normal(20, 32), [32] * 5000, "xavier", rng=0)
    assert run.rank[-1] == run.range[-1] == 0
    assert run.rank[run.layer > 500].max() < 1.01


def test_zeros_in_the_inputs_have_no_gain_and_no_direction():
    (W,) = fp.weights([2, 2], rng=0)
    run = fp.propagate([[1, 0], [2, 0], [0, 0]], [2], rng=0)
    assert W[0, 0] > 1
    assert run.gain_above_one[0] == 1
    assert run.cosine[0] == pytest.approx(1 / 3, abs=1e-3)


def test_a_single_input_has_no_pairs():
    run = fp.propagate([1, 2, 3], [3, 3], rng=0)
    np.testing.assert_allclose(run.rank, 1)
    assert np.isnan(run.cosine).all()


def test_only_the_isometric_scheme_keeps_both_range_and_rank():
    last = {}
    for scheme in ("fixed_point", "isometric", "xavier", "orthogonal"):
        run = fp.propagate(normal(100, 16), [32, 16] * 1500, scheme, rng=0, record=2)
        last[scheme] = (run.range[-1] > 0.1, run.rank[-1] > 10)
    assert last == {
        "fixed_point": (True, False),
        "isometric": (True, True),
        "xavier": (False, False),
        "orthogonal": (False, False),
    }


def test_memory_is_flat_in_depth():
    peaks = []
    for depth in (10, 10, 400):
        tracemalloc.start()
        fp.propagate(normal(500, 32), [32] * depth, record=10)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@pytest.mark.parametrize(
    ("inputs", "widths", "options", "message"),
    [
        ([[1, math.nan]], [2], {}, r"inputs must be finite.*\(0, 1\)"),
        (np.ones((0, 2)), [2], {}, "inputs must be a non-empty"),
        (np.ones((2, 2, 2)), [2], {}, "inputs must be a non-empty"),
        ([[1e308, 1e308]], [2], {"noise": 1e9}, "inputs must be small enough"),
        (np.ones((10**4, 1)), [10**5], {}, "must be at most 100,000,000"),
        ([[1, 2]], [], {}, "widths must be a non-empty"),
        ([[1, 2]], [2.5], {}, "widths must be integers.*index 0"),
        ([[1, 2]], [2], {"scheme": "he"}, "scheme must be one of"),
        ([[1, 2]], [2], {"noise": -1}, "noise must be non-negative"),
        ([[1, 2]], [2], {"record": 1}, "record must be an integer >= 2"),
        ([[1, 2]], [2], {"record": [2]}, "record must be layers from 1 to 1"),
        ([[1, 2]], [2], {"record": []}, "record must hold"),
    ],
)
def test_bad_input(inputs, widths, options, message):
    with pytest.raises(ValueError, match=message):
        fp.propagate(inputs, widths, **options)
