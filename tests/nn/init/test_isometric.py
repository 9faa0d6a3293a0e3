"""The isometric scheme: its matrices, and the chains that it takes."""

import math

import pytest
import torch
from scipy import stats
from torch import nn
from torch.testing import assert_close

import nn as snn
from tests.nn.helpers import Wired, randn, seeded, stack, state


def squares(*names, width=4):
    return {name: nn.Linear(width, width, dtype=torch.float64) for name in names}


def chains(model, **options):
    return sorted("".join(chain) for chain in snn.initialize(model, "isometric", **options).chains)


@pytest.mark.parametrize("widths", [[5, 5, 5], [8, 16, 8, 16, 8], [12, 7, 20, 3, 9, 9], [1, 6, 1], [3, 4, 9]])
def test_every_prefix_is_an_isometry_on_the_directions_that_survive(widths):
    model = snn.mlp(widths, "isometric", noise=0.3, dtype=torch.float64)
    product = torch.eye(widths[0], dtype=torch.float64)
    for depth, layer in enumerate(model[::2], start=1):
        product = layer.weight @ product
        surviving = min(widths[: depth + 1])
        # White inputs must come out with a mean square of (1 + noise²)^depth, spread evenly.
        expected = torch.zeros(min(product.shape), dtype=torch.float64)
        expected[:surviving] = math.sqrt(1.09**depth * widths[depth] / surviving)
        assert_close(torch.linalg.svdvals(product), expected, rtol=0, atol=1e-13)


def test_convolutions_chain_on_their_channels_and_leave_pixels_in_place():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1), nn.ConvTranspose2d(8, 5, 5, padding=2), nn.Conv2d(5, 3, 1)
    )
    assert chains(model, noise=0) == ["012"]
    x = randn(2, 3, 6, 6)
    assert_close(model(x).norm(dim=1), x.norm(dim=1))


def test_a_grouped_layer_has_an_independent_orthogonal_block_for_each_group():
    layer = nn.Conv1d(6, 6, 3, groups=2)
    snn.initialize(layer, "isometric", noise=0)
    blocks = layer.weight[:, :, 1].unflatten(0, (2, 3))
    assert_close(blocks @ blocks.mT, torch.eye(3).expand(2, 3, 3))
    assert not torch.allclose(*blocks)
    assert not layer.weight[:, :, ::2].any()


def test_autocast_does_not_round_the_weights():
    with torch.autocast("cpu"):
        weight = snn.mlp([8, 8], "isometric", noise=0)[0].weight
    assert_close(weight @ weight.T, torch.eye(8))


def test_an_rnn_has_orthogonal_weights():
    rnn = nn.RNN(4, 4)
    snn.initialize(rnn, "isometric", noise=0)
    for weight in (rnn.weight_ih_l0, rnn.weight_hh_l0):
        assert_close(weight @ weight.T, torch.eye(4))


def test_orthogonal_matrices_are_uniformly_random():
    """Each entry of a Haar matrix of size 3 is uniform on [-1, 1], and half of them are reflections."""
    count = 20_000
    layer = nn.Conv1d(3 * count, 3 * count, 1, groups=count)
    snn.initialize(layer, "orthogonal", generator=seeded())
    Q = layer.weight.detach().reshape(count, 3, 3)
    assert_close(Q @ Q.mT, torch.eye(3).expand_as(Q))
    assert min(stats.kstest(entry, stats.uniform(-1, 2).cdf).pvalue for entry in Q.flatten(1).T) > 1e-3
    assert abs(Q.det().mean()) < 4 / math.sqrt(count)
    traces = Q.diagonal(dim1=1, dim2=2).sum(1)
    reference = stats.ortho_group.rvs(3, size=4000, random_state=0).trace(axis1=1, axis2=2)
    assert stats.ks_2samp(traces, reference).pvalue > 1e-3


def test_a_draw_of_exactly_zero_still_gives_an_orthogonal_matrix(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "normal_", lambda self, generator: self.zero_())
    weight = snn.mlp([3, 3], "orthogonal")[0].weight
    assert_close(weight @ weight.T, torch.eye(3))


@pytest.mark.parametrize("widths", [(100_000, 4), (4, 100_000)])
def test_a_very_wide_layer_needs_no_square_frame(widths):
    weight = snn.mlp(widths, "isometric", noise=0)[0].weight  # the frame would take 40 GB
    expected = torch.full((4,), math.sqrt(widths[1] / 4), dtype=torch.float64)
    assert_close(torch.linalg.svdvals(weight.double()), expected, rtol=1e-5, atol=0)


def test_rank_survives_changes_of_width_where_independent_rotations_lose_it():
    x, ranks = randn(200, 16), {}
    for scheme in ("isometric", "orthogonal"):
        y = snn.mlp([16, 32] * 40 + [16], scheme, generator=seeded())(x).double()
        eigenvalues = torch.linalg.svdvals(y) ** 2
        ranks[scheme] = eigenvalues.sum() ** 2 / eigenvalues.square().sum()
    assert ranks["isometric"] > 13
    assert ranks["orthogonal"] < 3


def test_tracing_follows_the_data_where_registration_misleads():
    model = Wired(lambda m, x: m.c(m.b(m.a(x))), c=nn.Linear(9, 4), a=nn.Linear(4, 12), b=nn.Linear(12, 9))
    x = randn(5, 4)
    assert chains(model) == ["cab"]
    assert chains(model, inputs=x, noise=0) == ["abc"]
    assert_close(model(x).norm(dim=1), x.norm(dim=1))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda m, x: m.c(m.b(m.a(x).tanh()).relu_() * 2), ["abc"]),
        (lambda m, x: m.c(m.b((h := m.a(x)) * h.sigmoid())), ["abc"]),
        (lambda m, x: m.c(m.b(input=m.a(x).type_as(x))), ["abc"]),
        (lambda m, x: (m.b(h := m.a(x)), m.c(h)), ["a", "b", "c"]),
        (lambda m, x: m.c(m.a(x) + m.b(x)), ["a", "b", "c"]),
        (lambda m, x: m.c(x + m.b(m.a(x))), ["ab", "c"]),
        (lambda m, x: m.c(m.b(h := m.a(x)).add_(h)), ["a", "b", "c"]),
        (lambda m, x: m.c(m.b(m.a(m.a(x)))), ["a", "bc"]),
        (lambda m, x: m.c(m.a(x) @ m.b.weight), ["a", "b", "c"]),
        (lambda m, x: m.a(m.c(x)), ["b", "ca"]),
    ],
    ids=[
        "functions",
        "gate",
        "keyword",
        "fork",
        "merge",
        "residual",
        "in-place",
        "reused",
        "matmul",
        "unused",
    ],
)
@pytest.mark.filterwarnings("ignore:.*does not suit")
def test_traced_chains(function, expected):
    assert chains(Wired(function, **squares(*"abc")), inputs=randn(2, 4).double()) == expected


def test_tracing_takes_a_tuple_of_arguments():
    model = Wired(lambda m, x, y, scale: m.b(m.a(x)) * scale + m.c(y), **squares(*"cba"))
    x = randn(2, 4).double()
    assert chains(model, inputs=(x, x, 2.0)) == ["ab", "c"]


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (lambda: nn.BatchNorm1d(4), ["023"]),
        (lambda: nn.Conv1d(4, 4, 1, groups=2), ["0", "1", "23"]),
        (lambda: Wired(lambda m, x: m.w @ x, w=nn.Parameter(torch.eye(4))), ["0", "23"]),
        (lambda: nn.Conv1d(4, 4, 1).requires_grad_(False), ["0", "23"]),
        (lambda: nn.utils.parametrizations.spectral_norm(nn.Conv1d(4, 4, 1)), ["0", "23"]),
    ],
    ids=["normalization", "grouped", "unknown", "frozen", "skipped"],
)
def test_what_ends_a_chain(traced, middle, expected):
    model = nn.Sequential(nn.Conv1d(4, 4, 1), middle(), nn.Conv1d(4, 4, 1), nn.Conv1d(4, 4, 1))
    assert chains(model, inputs=randn(1, 4, 1) if traced else None) == expected


def test_shapes_that_do_not_join_and_recurrent_layers_end_a_chain():
    model = nn.ModuleList([nn.Linear(3, 4), nn.Linear(4, 5), nn.Linear(6, 6), nn.RNN(6, 6), nn.Linear(6, 2)])
    assert chains(model) == ["01", "2", "3", "4"]


def test_a_second_name_counts_as_reuse_unless_a_trace_shows_otherwise():
    model = Wired(lambda m, x: m.b(m.a(x)), **squares(*"ab"))
    model.alias = model.a
    assert chains(model) == ["a", "b"]
    assert chains(model, inputs=randn(2, 4).double()) == ["ab"]


def test_tracing_sees_through_compile_without_compiling():
    graphs = []
    model = torch.compile(stack(4, 4, 4), backend=lambda graph, _: graphs.append(graph) or graph)
    assert snn.initialize(model, "isometric", inputs=randn(2, 4)).chains == (("_orig_mod.0", "_orig_mod.2"),)
    assert not graphs


def test_tracing_leaves_no_mark_on_the_model_or_the_inputs():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(4), nn.Dropout().eval(), nn.Linear(4, 4))
    model[3].register_forward_hook(lambda *_: None)
    model(randn(8, 4)).sum().backward()
    x, before = randn(8, 4), state(model)
    snn.initialize(model, "isometric", inputs=x)
    after = state(model)
    assert [entry[0] for entry in after[0] if entry not in before[0]] == ["3.weight", "3.bias"]
    assert after[1:] == before[1:]
    assert torch.equal(x, randn(8, 4))


def test_tracing_does_not_change_what_a_seed_gives():
    weights = []
    for inputs in (None, randn(2, 4)):
        model = Wired(lambda m, x: m.layers(x + torch.randn(4)), layers=stack(4, 6, 4))
        torch.default_generator.manual_seed(1)
        snn.initialize(model, "isometric", inputs=inputs)
        weights.append(model.state_dict())
    assert_close(*weights, rtol=0, atol=0)
