"""The `statmech` command."""

from __future__ import annotations

import argparse
import io
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from statmech._activations.builtin import (
    GELU,
    PARAMETERS,
    BuiltIn,
    Erf,
    ErfGELU,
    LeakyReLU,
    ReLU,
    Softplus,
    Swish,
    Tanh,
)
from statmech._committee.machine import APPROXIMATIONS, MAX_POINTS, SoftCommittee
from statmech._committee.phases.result import PhaseDiagram
from statmech._committee.phases.scan import MAX_CELLS, phase_diagram
from statmech._committee.results import LearningCurve, Transition
from statmech._committee.solver.branches import BRANCHES
from statmech._core import checks
from statmech._core.errors import ConvergenceError
from statmech._core.files import PathLike, csv_bytes, write_all

_FAMILIES: dict[str, type[BuiltIn]] = {
    family.__name__.lower(): family for family in (GELU, Erf, ErfGELU, ReLU, LeakyReLU, Tanh, Swish, Softplus)
} | {"silu": Swish}
_NUMBERS = {
    "K": "hidden units: a whole number such as 5 or 1e6, or inf (default: 5)",
    "gamma": "the slope parameter of gelu, erf, erfgelu and swish (default: 1)",
    "delta": "the share of erf in erfgelu (default: 0.5)",
    "negative_slope": "the slope of leakyrelu below 0 (default: 0.01)",
    "beta": "the inverse temperature (default: 0, the limit of high temperature)",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"statmech: error: {message}\n")


class _InOrder(argparse.Action):
    """Collect the numbers in the order typed, which is the order of a diagram's axes."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None
    ) -> None:
        namespace.numbers = namespace.numbers | {self.dest: values}


def _name(text: str) -> str:
    return text.lower().replace("-", "").replace("_", "")


def _grid(text: str) -> Any:
    """One number, a list such as 2,5,inf, or a range LOW:HIGH:COUNT, spaced in the logarithm after :log."""
    try:
        if ":" not in text:
            return np.array(text.split(","), dtype=float) if "," in text else float(text)
        low, high, count, *spacing = text.lower().split(":")
        space: Any = {(): np.linspace, ("log",): np.geomspace}[tuple(spacing)]
        ends = checks.array(
            "its ends", [float(low), float(high)], checks.POSITIVE if spacing else checks.FINITE
        )
        return space(ends[0], ends[1], checks.integer("its count", float(count), 1, MAX_CELLS))
    except (ValueError, KeyError) as error:
        reason = f" ({error})" if str(error).startswith("its") else ""
        forms = "a number, a list A,B,C, or a range LOW:HIGH:COUNT[:log]"
        raise argparse.ArgumentTypeError(f"must be {forms}, got {text!r}{reason}") from None


def _widths(text: str) -> Any:
    """A grid whose ranges land on whole numbers."""
    return np.unique(np.round(_grid(text))) if ":" in text else _grid(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="statmech", description="Learning curves and phase transitions of soft committee machines."
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, number: Any, epilog: str | None = None) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary, epilog=epilog, allow_abbrev=False)
        sub.set_defaults(numbers={}, plot=None, csv=None)
        sub.add_argument(
            "--activation", type=_name, choices=_FAMILIES, default="gelu", help="(default: gelu)"
        )
        for key, text in _NUMBERS.items():
            flag = "-K" if key == "K" else f"--{key.replace('_', '-')}"
            sub.add_argument(
                flag, type=_widths if (key, number) == ("K", _grid) else number, action=_InOrder, help=text
            )
        sub.add_argument("--approximation", type=_name, choices=APPROXIMATIONS, help="needed if beta > 0")
        return sub

    transition = command("transition", "print the specialization transition", float)
    transition.add_argument("--json", action="store_true", help='as JSON, where infinity is the string "inf"')
    transition.add_argument("--dps", type=int, help="this many digits, for an activation with a closed form")

    curve = command("curve", "print the transition, and plot or tabulate the learning curve", float)
    curve.add_argument("--alpha-max", type=float, help="the largest alpha (default: three times alpha_c)")
    curve.add_argument("--points", type=float, default=401, help="how many alpha, from 0 (default: 401)")
    curve.add_argument(
        "--branch", type=_name, choices=BRANCHES, default="equilibrium", help="(default: equilibrium)"
    )

    grids = (
        "Each number may be a list, such as -K 2,5,inf, or a range: --delta 0:1:50, --gamma 0.1:10:50:log."
    )
    diagram = command("phase-diagram", "the transition over a grid of parameters", _grid, grids)
    for sub, default in ((curve, "eps_g"), (diagram, "alpha_c")):
        sub.add_argument("--plot", metavar="FILE", help="write a picture, such as a .png, .pdf or .svg")
        sub.add_argument("-y", default=default, help=f"what the picture shows (default: {default})")
        sub.add_argument("--csv", metavar="FILE", help="write a table")
    return parser


def _json(transition: Transition, dps: int | None) -> str:
    """Strict JSON has neither infinity nor NaN, and its readers round long numbers."""

    def value(x: Any) -> Any:
        if isinstance(x, bool) or (math.isfinite(x) and not dps):
            return x
        return None if math.isnan(x) else transition._text(x)

    return json.dumps({name: value(x) for name, x in transition.to_dict().items()})


def _picture_format(path: str) -> str:
    from matplotlib.backend_bases import FigureCanvasBase

    formats = sorted(set(FigureCanvasBase.get_supported_filetypes()) - {"pgf"})  # pgf would need LaTeX
    return checks.choice("the ending of --plot", Path(path).suffix[1:].lower() or "png", formats)


def _write(result: LearningCurve | PhaseDiagram, options: argparse.Namespace) -> None:
    contents: dict[PathLike, bytes] = {}
    if options.plot is not None:
        from matplotlib.figure import Figure

        figure, picture = Figure(layout="constrained"), io.BytesIO()
        result.plot(options.y, ax=figure.subplots())
        figure.savefig(picture, format=_picture_format(options.plot), dpi=150)
        contents[options.plot] = picture.getvalue()
    if options.csv is not None:
        contents[options.csv] = csv_bytes(result.to_dict())
    write_all(contents)


def _run(options: argparse.Namespace) -> str:
    family, numbers = _FAMILIES[options.activation], options.numbers
    own = {name: value for name, value in numbers.items() if name in PARAMETERS}
    for name in own.keys() - {field.name for field in fields(family)}:
        takers = [key for key, other in _FAMILIES.items() if name in {field.name for field in fields(other)}]
        raise ValueError(
            f"--{name.replace('_', '-')} applies to {', '.join(takers)}, not to {options.activation}"
        )
    if options.plot is not None:
        _picture_format(options.plot)
        if options.csv is not None and Path(options.plot).resolve() == Path(options.csv).resolve():
            raise ValueError("--plot and --csv must name different files")

    if options.command == "phase-diagram":
        diagram = phase_diagram(
            family, approximation=options.approximation, **numbers | {"K": numbers.get("K", 5)}
        )
        _write(diagram, options)
        return str(diagram)

    temperature = {"beta": numbers.get("beta", 0), "approximation": options.approximation}
    machine = SoftCommittee(family(**own), numbers.get("K", 5), **temperature)
    if options.command == "transition":
        transition = machine.transition(dps=options.dps)
        return _json(transition, options.dps) if options.json else str(transition)
    transition = machine.transition()
    default = 3 * transition.alpha_c if transition.alpha_c < math.inf else 20
    alpha_max = checks.scalar(
        "--alpha-max", default if options.alpha_max is None else options.alpha_max, checks.POSITIVE
    )
    alpha = np.linspace(0, alpha_max, checks.integer("--points", options.points, 2, MAX_POINTS))
    _write(machine.learning_curve(alpha, options.branch), options)
    return str(transition)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command. Bad input ends it with one line on standard error, and status 2."""
    parser = _parser()
    try:
        text = _run(parser.parse_args(arguments))
    except (ValueError, TypeError, ConvergenceError) as error:
        parser.error(str(error))
    except OSError as error:
        parser.error(f"cannot write {error.filename!r}: {error.strerror}")
    try:
        print(text)
    except UnicodeEncodeError:  # a terminal or pipe without Greek letters
        plain = text.translate(str.maketrans({"α": "alpha", "β": "beta", "∞": "inf", "−": "-"}))
        sys.stdout.write(plain + "\n")
