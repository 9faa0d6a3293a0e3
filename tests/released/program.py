"""A user's program, which `write.py` ran with commit dcbe0a6. A change to `run` gets its store refused."""

import functools
import math

import numpy as np
import torch

import fixedpoint as fp
import nn as snn
import statmech as sm
from fixedpoint import xi
from nn import experiments as ex
from nn.experiments import Burgers
from statmech import GELU, SoftCommittee, error_from_overlaps


def heat(u_t, u_xx):
    return u_t - u_xx


def exports():
    """Every public class and function."""
    return {f"{p.__name__}.{name}": getattr(p, name) for p in (sm, fp, snn, ex) for name in p.__all__}


def inputs():
    """What a user builds by hand."""
    make = sm.Activation.from_function
    committee = ex.Committee(sm.Tanh(), 2, 3)
    committee.weight.data = torch.eye(2, 3)
    model = snn.mlp([2, 2, 1])
    for parameter in model.parameters():
        parameter.data.fill_(0.5)
    return {
        "gelu": sm.GELU(),
        "sharp gelu": sm.GELU(2),
        "erf": sm.Erf(),
        "erf gelu": sm.ErfGELU(),
        "relu": sm.ReLU(),
        "leaky relu": sm.LeakyReLU(),
        "tanh": sm.Tanh(),
        "swish": sm.Swish(),
        "softplus": sm.Softplus(),
        "normalized relu": sm.ReLU().normalized(),
        "normalized softplus": sm.Softplus().normalized(),
        "numpy function": make(np.tanh),
        "scalar function": make(math.erf, name="erf"),
        "torch function": make(torch.nn.functional.softplus, kinks=[20], name="torch softplus"),
        "torch module": make(torch.nn.SiLU()),
        "machine": sm.SoftCommittee(sm.GELU(), 5),
        "wide machine": sm.SoftCommittee(sm.Tanh(), math.inf),
        "cold machine": sm.SoftCommittee(sm.Erf(), 3, beta=0.5, approximation="annealed"),
        "burgers": ex.Burgers(),
        "allen cahn": ex.AllenCahn(0.1, 1),
        "heat": ex.PDE(heat, np.sin, 0, x=(0, np.pi)),
        "committee": committee,
        "mlp": model,
        "static method": make,
        "method": sm.SoftCommittee(sm.ReLU(), 2).transition,
        "decorated method": sm.Erf().kernel,
        "error": sm.ConvergenceError("no root"),
    }


def results(made):
    """What the packages return, for the `inputs` that were `made`."""
    x, quiet = np.random.default_rng(0).normal(size=(20, 2)), {"progress": False}
    small = {"points": 16, "edge_points": 4, "adam_steps": 2, "lbfgs_steps": 0}
    solution = ex.solve_pde(made["heat"], snn.mlp([2, 3, 1]), **small, **quiet)
    coarse = {"x": solution.x[::40], "t": solution.t[::20], "u": solution.u[::40, ::20]}
    try:
        sm.Activation.from_function(lambda x: np.exp(x * x))
    except ValueError as error:
        refusal = error
    return {
        "transition": made["machine"].transition(),
        "precise transition": made["machine"].transition(dps=30),
        "numerical transition": sm.SoftCommittee(made["numpy function"], 3).transition(),
        "curve": made["machine"].learning_curve([1.0, 10.0, 40.0]),
        "cold curve": made["cold machine"].learning_curve([1.0, 100.0]),
        "diagram": sm.phase_diagram(sm.GELU, gamma=[1, 2], K=[2, 3], **quiet),
        "fixed points": fp.fixed_points([0.5, 2]),
        "critical point": fp.critical_point(made["tanh"], [0.01, 0.05]),
        "propagation": fp.propagate(x, [2, 4, 4], rng=0, **quiet),
        "gain trace": fp.trace_gains(x, [2, 4, 4], rng=0, **quiet),
        "report": snn.initialize(snn.mlp([2, 3, 1]), "isometric"),
        "diagnosis": snn.diagnose(snn.mlp([2, 3, 1]), torch.tensor(x).float()),
        "simulation": ex.simulate(sm.SoftCommittee(GELU(), 2), [1, 2], N=6, samples=50, burn_in=25, **quiet),
        "comparison": ex.compare(x, np.arange(20) % 2, hidden=[3], seeds=2, epochs=2, **quiet),
        "solution": ex.PDESolution(**solution.to_dict() | coarse),
        "sweep": ex.sweep(fp.xi, [{"a": 1.5}, {"a": 2.0}]),
        "refusal": refusal,
    }


def numbers(value):
    """What a user would get out of `value`, by name."""
    if isinstance(value, sm.Activation):
        return {"g": value([-1, 0.5]), "slope": value.derivative([-1, 0.5]), "kernel": value.kernel(0.3)}
    if isinstance(value, sm.SoftCommittee):
        return {"alpha_c": value.transition().alpha_c}
    if isinstance(value, ex.Burgers | ex.AllenCahn):
        return {"u": value.solution(0.3, 0.5)}
    if isinstance(value, torch.nn.Module):
        return {"output": value(torch.ones(1, getattr(value, "N", 2))).detach().numpy()}
    fields = vars(value) if hasattr(value, "to_dict") else {}
    return {name: field for name, field in fields.items() if isinstance(field, float | np.ndarray)}


def reader(everything):
    """A run that reads `everything`, and public names both as imported and through their packages."""

    def run(name, value):
        g = GELU()
        return {
            "name": name,
            "read": len(everything),
            "imported": [SoftCommittee(g, 2).K, xi(2.0), Burgers().nu, error_from_overlaps.__name__],
            "dotted": [sm.ReLU()(2.0), fp.gain_for(0.5), snn.mlp.__name__, ex.AllenCahn().reaction],
            "machine": MACHINE.K,
            "result": value if isinstance(value, ex.Comparison | ex.PDESolution) else None,
        }

    return run


MACHINE = SoftCommittee(GELU().normalized(), 4)
OWN_RUNS = [
    (fp.xi, {"a": 2.0}),
    (sm.gelu_alpha_c, {"gamma": 1.0}),
    (sm.error_from_overlaps, {"Q": [[1.0]], "R": [[0.5]], "student": GELU()}),
    (functools.partial(fp.iterate, 2.0), {"x0": 0.1, "steps": 2}),
    (MACHINE.generalization_error, {"R": 0.5, "S": 0.0, "C": 0.0}),
]
"""Sweeps whose `run` is a function of the packages."""
