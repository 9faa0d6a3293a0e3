"""Experiments that check the theory: committee machines, classification, PINNs and sweeps."""

from nn.experiments._allen_cahn import AllenCahn
from nn.experiments._burgers import Burgers
from nn.experiments._committee import Committee
from nn.experiments._compare import compare
from nn.experiments._comparison import Comparison
from nn.experiments._datasets import load_dataset
from nn.experiments._pde import PDE
from nn.experiments._pde_solution import PDESolution
from nn.experiments._simulate import simulate
from nn.experiments._simulation import Simulation
from nn.experiments._solve_pde import solve_pde
from nn.experiments._sweep import sweep
from nn.experiments._sweep_result import Sweep

__all__ = [
    "PDE",
    "AllenCahn",
    "Burgers",
    "Committee",
    "Comparison",
    "PDESolution",
    "Simulation",
    "Sweep",
    "compare",
    "load_dataset",
    "simulate",
    "solve_pde",
    "sweep",
]
