"""The tanh paper's Table 1 at widths 2 and 8, trained as its authors' notebook does and not as its text says.

Images are not flattened, Adam's rate is 1e-5, the noise is scaled by fan_out, and the output layer is Glorot
uniform. By default MNIST and Fashion-MNIST with 10 seeds; --full adds widths 32 and 128. --quick uses
synthetic data.
"""

from examples.tanh_paper._notebook import classify_rows
from examples.tanh_paper._study import DATASETS, joined_runs, pick, print_scores, study_arguments
from examples.tanh_paper.table1 import PAPER

if __name__ == "__main__":
    options = study_arguments(__doc__, DATASETS[:2], DATASETS[:2])
    if "cifar-10" in options.datasets:
        raise SystemExit("the notebook is for images of 28 × 28 pixels, so leave out cifar-10")
    widths, seeds, epochs = pick(
        options, quick=((2, 8), 2, 2), default=((2, 8), 10, 20), full=((2, 8, 32, 128), 10, 20)
    )
    settings = {
        width: [{"width": width, "seeds": [k, k + 1], "epochs": epochs} for k in range(0, seeds, 2)]
        for width in widths
    }
    print_scores(joined_runs(options, classify_rows, settings), "width", PAPER)
