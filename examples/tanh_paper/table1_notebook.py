"""The tanh paper's Table 1, trained as its authors' notebook does and not as its text says.

Images are not flattened, Adam's rate is 1e-5, the noise is scaled by fan_out, and the output layer is Glorot
uniform. By default MNIST and Fashion-MNIST at widths 2 and 8, with 10 seeds; --full adds widths 32 and 128.
--quick uses synthetic data.
"""

import matplotlib.pyplot as plt

from examples._script import save
from examples.tanh_paper._notebook import classify_rows
from examples.tanh_paper._study import DATASETS, HEADINGS, joined_runs, pick, print_scores, study_arguments
from examples.tanh_paper.table1 import PAPER

TITLES = {"mnist": "MNIST", "fashion-mnist": "Fashion-MNIST"}


def runs(width, seeds, epochs):
    """The narrowest networks share one run, which is faster. Others go in pairs, saved as each ends."""
    together = seeds if width == 2 else 2
    groups = [list(range(seeds))[k : k + together] for k in range(0, seeds, together)]
    return [{"width": width, "seeds": group, "epochs": epochs} for group in groups]


def draw(results):
    """Accuracy by epoch, with a row of panels per data set, and the paper's values as dashed lines."""
    rows = len({dataset for dataset, _ in results})
    columns = len(results) // rows
    figure, panels = plt.subplots(
        rows, columns, figsize=(4 * columns, 3 * rows), sharey=True, squeeze=False, layout="constrained"
    )
    for ((dataset, width), result), ax in zip(results.items(), panels.flat, strict=True):
        result.plot(ax=ax).set_title(f"{TITLES.get(dataset, dataset)}, 20 × {width}")
        ax.get_legend().remove()
        for k, (scheme, line) in enumerate(zip(result.accuracy, list(ax.lines), strict=True)):
            line.set_label(HEADINGS[scheme])
            if paper := PAPER.get((dataset, width)):
                label = f"{HEADINGS[scheme]} in Table 1"
                ax.axhline(paper[2 * k] / 100, color=line.get_color(), linestyle="--", label=label)
        ax.label_outer()
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


if __name__ == "__main__":
    options = study_arguments(__doc__, DATASETS[:2], DATASETS[:2])
    if "cifar-10" in options.datasets:
        raise SystemExit("the notebook is for images of 28 × 28 pixels, so leave out cifar-10")
    widths, seeds, epochs = pick(
        options, quick=((2, 8), 2, 2), default=((2, 8), 10, 20), full=((2, 8, 32, 128), 10, 20)
    )
    results = joined_runs(options, classify_rows, {width: runs(width, seeds, epochs) for width in widths})
    print_scores(results, "width", PAPER)
    save(draw(results), options, "tanh_table1_notebook")
