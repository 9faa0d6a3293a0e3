"""What the scripts for the tanh paper's Tables 1–3 and Figures 3–7 share: options, sweeps and tables."""

import argparse
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from examples._script import arguments
from examples.tanh_paper._runs import classification_settings, classify
from nn import experiments as ex

DATASETS = ("mnist", "fashion-mnist", "cifar-10")
HEADINGS = {"xavier": "Xavier", "fixed_point": "D + Z", "isometric": "isometric"}


def study_arguments(description, datasets=(), full_datasets=()):
    """The shared command line, with `--full`, `--workers` and, given default data sets, where they are."""
    parser = argparse.ArgumentParser(add_help=False, usage=argparse.SUPPRESS, allow_abbrev=False)
    parser.add_argument("--workers", type=int, default=min(os.cpu_count(), 8), help="runs at a time.")
    if datasets:
        parser.add_argument(
            "--root", metavar="DIR", help="has a folder per data set; else they are downloaded."
        )
        parser.add_argument("--datasets", nargs="+", choices=DATASETS, metavar="NAME", help="which to use.")
    extra, sys.argv[1:] = parser.parse_known_args()
    options = arguments(f"{description} Further {parser.format_help()}", full="the paper's settings")
    if options.quick and options.full:
        sys.exit("choose one of --quick and --full")
    vars(options).update(vars(extra))
    if datasets and not options.datasets:
        options.datasets = ["blobs"] if options.quick else full_datasets if options.full else datasets
    return options


def pick(options, *, quick, default, full):
    """The value for this size of study."""
    return quick if options.quick else full if options.full else default


def run_all(options, run, settings):
    """The result of each setting. A long study keeps its runs in the output folder, and resumes from them."""
    if options.quick:
        runs = ex.sweep(run, settings)
    else:
        with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
            runs = ex.sweep(run, settings, store=options.out / "tanh_runs", executor=pool)
    if runs.errors:
        sys.exit(f"{len(runs.errors)} runs failed; the others are saved")
    return runs.results


def joined_runs(options, run, settings):
    """A Comparison by (data set, network's name). `settings` maps a name to runs of different seeds."""
    cells, runs = [], []
    for dataset in options.datasets:
        if dataset != "blobs":
            ex.load_dataset(dataset, options.root)  # download once, or fail before any training
        for name, parts in settings.items():
            cells += [(dataset, name)] * len(parts)
            runs += [{"dataset": dataset, "root": options.root, **part} for part in parts]
    results = list(zip(cells, run_all(options, run, runs), strict=True))
    return {cell: ex.Comparison.join(part for key, part in results if key == cell) for cell in cells}


def comparisons(options, networks, epochs):
    """The `joined_runs` of the paper's text. `networks` maps a name to its hidden widths and seeds."""
    settings = {name: classification_settings(*network, epochs) for name, network in networks.items()}
    return joined_runs(options, classify, settings)


def width_study(options):
    """The runs behind Table 1 and Figures 5–7."""
    seeds = pick(
        options,
        quick={2: 2, 8: 2, 32: 2},
        default={2: 10, 8: 10, 32: 10, 128: 3},
        full={2: 10, 8: 10, 32: 10, 128: 10},
    )
    networks = {width: ([width] * 20, count) for width, count in seeds.items()}
    return comparisons(options, networks, pick(options, quick=3, default=20, full=20))


def print_table(header, rows):
    """Print a Markdown table."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("|", " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)), "|")


def print_scores(results, varied, paper):
    """Print accuracy and loss beside `paper`: by cell, Xavier's accuracy and loss, and then D + Z's."""
    schemes = list(next(iter(results.values())).loss)
    header = ["data set", varied, "seeds", *map(HEADINGS.get, schemes), "paper: Xavier", "paper: D + Z"]
    for y, scale, decimals, column in (("accuracy", 100, 2, 0), ("loss", 1, 3, 1)):
        rows = []
        for cell, result in results.items():
            best = [scale * result.best(y)[scheme] for scheme in schemes]
            ours = [f"{np.mean(v):.{decimals}f} ± {np.std(v, ddof=1):.{decimals}f}" for v in best]
            theirs = [f"{v:.{decimals}f}" for v in paper[cell][column::2]] if cell in paper else ["", ""]
            rows.append([*cell, len(result.seeds), *ours, *theirs])
        print(f"\nValidation {y}, mean ± s.d. over seeds at the best epoch\n")
        print_table(header, rows)
