from collections import Counter

import numpy as np
import pytest

import fixedpoint as fp

INPUTS = np.random.default_rng(99).standard_normal((6, 4))


@pytest.mark.parametrize("burn_in", [0, 7])
def test_counts_match_a_unit_by_unit_replay(burn_in):
    widths = [4, 7, 7, 3] * 15
    trace = fp.trace_gains(INPUTS, widths, noise=0.8, rng=1, burn_in=burn_in)
    gains, saturated, ended, longest = [], [], Counter(), 0
    for x in INPUTS:
        runs = [0] * 4
        for k, W in enumerate(fp.weights([4, *widths], noise=0.8, rng=1)):
            layer_gains = [W[i] @ x / x[i % len(x)] for i in range(len(W))]
            runs = [runs[i % len(x)] for i in range(len(W))]
            x = np.tanh(W @ x)
            if k >= burn_in:
                gains += layer_gains
                saturated.append(np.mean(np.abs(x) > 0.9))
                ended.update(run for run, a in zip(runs, layer_gains, strict=True) if run and a > 1)
                runs = [0 if a > 1 else run + 1 for run, a in zip(runs, layer_gains, strict=True)]
                longest = max(longest, *runs)
    gains = np.array(gains)
    assert (trace.above_one, trace.negative) == (np.mean(gains > 1), np.mean(gains < 0))
    assert trace.saturation == pytest.approx(np.mean(saturated))
    assert trace.tail.tolist() == [np.mean(np.abs(gains - 1) >= t) for t in trace.threshold]
    assert Counter(dict(zip(trace.run_length, trace.run_count, strict=True))) == ended
    assert trace.longest_run == longest


@pytest.mark.parametrize("noise", [1e-5, 0.085, 2])
def test_condition_ii_is_a_fair_coin_at_any_noise(noise):
    trace = fp.trace_gains(INPUTS[0], [32] * 2000, noise=noise, rng=0)
    np.testing.assert_allclose(
        trace.run_count[:4] / trace.run_count.sum(), 0.5 ** np.arange(1, 5), atol=0.016
    )
    assert trace.above_one == pytest.approx(0.5, abs=0.008)
    assert trace.longest_run < 30


def test_the_tail_falls_as_one_over_t():
    trace = fp.trace_gains(INPUTS, [32] * 2000, rng=0, burn_in=500)
    tail = dict(zip(trace.threshold, trace.tail, strict=True))
    assert tail[2] / tail[16] == pytest.approx(8, rel=0.1)


def test_without_noise_one_run_never_ends():
    trace = fp.trace_gains([[1, 0, 2]], [3] * 50, noise=0)
    assert (trace.longest_run, trace.run_count.sum(), trace.above_one, trace.tail.max()) == (50, 0, 0, 0)
    assert trace.plot().get_yscale() == "linear"


def test_bad_input():
    with pytest.raises(ValueError, match="burn_in must be an integer from 0 to 4"):
        fp.trace_gains(INPUTS, [4] * 5, burn_in=5)
    with pytest.raises(ValueError, match="zero signal has no gains"):
        fp.trace_gains([[0, 0]], [4] * 5)
