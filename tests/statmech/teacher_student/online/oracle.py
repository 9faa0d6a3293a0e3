"""Gradient descent's averages by brute force: a grid over all fields, and no use of Stein's lemma.

A rule turns a covariance into points, a row for each field, and their weights.
"""

import itertools
import math

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss
from scipy import integrate, special


def _root(C):
    values, vectors = np.linalg.eigh(C)
    kept = values > 1e-14 * values[-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def _product(nodes, weights, dimensions):
    grids = (np.reshape(np.meshgrid(*[x] * dimensions), (dimensions, -1)) for x in (nodes, weights))
    return next(grids), next(grids).prod(axis=0)


def _legendre(count, edges):
    nodes, weights = leggauss(count)
    halves = np.diff(edges)[:, None] / 2
    return (np.array(edges)[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()


def _rays(directions, shares, dimensions, radii):
    """One radius is exact for ReLUs, whose integrands are homogeneous of degree 0 or 2."""
    r, weights = np.sqrt([dimensions]), np.ones(1)
    if radii > 1:
        r, weights = _legendre(radii, [0, 1, 3, 9])
        weights *= r ** (dimensions - 1) * np.exp(-r * r / 2) / 2 ** (dimensions / 2 - 1)
        weights /= math.gamma(dimensions / 2)
    return (directions[..., None] * r).reshape(len(directions), -1), np.outer(shares, weights).ravel()


def hermite(C, nodes):
    """For smooth activations, at any rank."""
    root = _root(C)
    z, weights = _product(*hermegauss(nodes), root.shape[1])
    kept = weights > 1e-19
    return root @ z[:, kept], weights[kept] / weights.sum()


def sectors(C, nodes=24, radii=24):
    """For a covariance of rank 2: the plane, cut wherever a field is zero."""
    root = _root(C)
    cuts = np.arctan2(-root[:, 0], root[:, 1]) % math.pi
    angles, weights = _legendre(nodes, np.sort([0, *cuts, math.pi, *(cuts + math.pi), 2 * math.pi]))
    return _rays(root @ [np.cos(angles), np.sin(angles)], weights / (2 * math.pi), 2, radii)


def cones(C, nodes, radii=1):
    """For a regular covariance: each orthant, as a cone over a simplex."""
    n, lower = len(C), np.linalg.cholesky(C)
    cube, weights = _product(*_legendre(nodes, [0, 1]), n - 1)
    left = np.vstack([np.ones_like(weights), np.cumprod(1 - cube, axis=0)])
    simplex, weights = left * np.vstack([cube, np.ones_like(weights)]), weights * left[:-1].prod(axis=0)
    edges = np.linalg.inv(lower)
    norms = np.linalg.norm(edges, axis=0)
    signs = np.array(list(itertools.product([1, -1], repeat=n))).T
    x = (signs[:, :, None] * simplex[:, None]).reshape(n, -1) / norms[:, None]
    lengths = np.linalg.norm(edges @ x, axis=0)
    volume = np.linalg.det(edges / norms) * special.gamma(n / 2) / (2 * math.pi ** (n / 2))
    return _rays(x / lengths, volume * np.tile(weights, 2**n) / lengths**n, n, radii)


def run(pair, t, learning_rate, Q, R, rule, weight_decay=0.0, readout_rate=0.0, tolerance=1e-9):
    """ε_g, Q, R and the readout at each time, from Saad and Solla's equations as printed."""
    K, eta, kappa = pair.K, learning_rate, weight_decay

    def averages(state):
        Q, R, v = np.split(state.reshape(K, -1), [K, -1], axis=1)
        fields, weights = rule(np.block([[Q, R], [R.T, pair.T]]))
        x, y = fields[:K], fields[K:]
        values, pushes = pair.student(x), eta * v * pair.student.derivative(x)
        delta = pair.teacher_readout @ pair.teacher(y) - v[:, 0] @ values
        drift = (pushes * delta * weights) @ fields.T
        diffusion = (pushes * (delta**2 + pair.label_noise**2) * weights) @ pushes.T
        dQ = drift[:, :K] + drift[:, :K].T + diffusion - 2 * kappa * Q
        velocity = np.column_stack([dQ, drift[:, K:] - kappa * R, readout_rate * values @ (delta * weights)])
        return velocity.ravel(), weights @ delta**2 / 2

    start = np.column_stack([Q, R, pair.readout]).ravel()
    states = integrate.solve_ivp(
        lambda t, state: averages(state)[0], (0, t[-1]), start, "DOP853", t, rtol=tolerance, atol=tolerance
    ).y.T
    tables = states.reshape(len(t), K, -1)
    return np.array([averages(s)[1] for s in states]), tables[..., :K], tables[..., K:-1], tables[..., -1]
