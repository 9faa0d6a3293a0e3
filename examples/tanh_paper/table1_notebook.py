"""The tanh paper's Table 1, trained as its authors' notebook does and not as its text says.

Images are not flattened, Adam's rate is 1e-5, the noise is scaled by fan_out, and the output layer is Glorot
uniform. By default MNIST and Fashion-MNIST with 10 seeds at widths 2 and 8 and one at 32; --full takes 10 at
every width. --quick uses synthetic data.
"""

from examples.tanh_paper._notebook import classify_rows
from examples.tanh_paper._study import DATASETS, joined_runs, pick, print_scores, study_arguments
from examples.tanh_paper.table1 import PAPER


def pairs(seeds):
    """Two seeds share a run, which is saved as it ends."""
    return [seeds[k : k + 2] for k in range(0, len(seeds), 2)]


if __name__ == "__main__":
    options = study_arguments(__doc__, DATASETS[:2], DATASETS[:2])
    if "cifar-10" in options.datasets:
        raise SystemExit("the notebook is for images of 28 × 28 pixels, so leave out cifar-10")
    counts = pick(
        options, quick={2: 2, 8: 1}, default={2: 10, 8: 10, 32: 1}, full={2: 10, 8: 10, 32: 10, 128: 10}
    )
    epochs = pick(options, quick=2, default=20, full=20)
    settings = {
        width: [{"width": width, "seeds": list(pair), "epochs": epochs} for pair in pairs(range(count))]
        for width, count in counts.items()
    }
    print_scores(joined_runs(options, classify_rows, settings), "width", PAPER)
