"""The tanh paper's Figures 5–7: accuracy and loss by epoch for 20 hidden layers of width 2 to 128.

These are the runs of table1.py: with the same options, the second script finds them in the store.
"""

import matplotlib.pyplot as plt

from examples._script import save
from examples.tanh_paper._study import DATASETS, study_arguments, width_study

if __name__ == "__main__":
    options = study_arguments(__doc__, DATASETS[:2], DATASETS)
    results = width_study(options)
    for dataset in options.datasets:
        by_width = {width: result for (name, width), result in results.items() if name == dataset}
        figure, panels = plt.subplots(2, len(by_width), figsize=(11, 5), sharex=True, layout="constrained")
        for (width, result), (top, bottom) in zip(by_width.items(), panels.T, strict=True):
            result.plot("accuracy", ax=top).set_title(f"{dataset}, 20 × {width}")
            result.plot("loss", ax=bottom)
        for ax in panels.flat[:-1]:
            ax.get_legend().remove()
        number = 5 + DATASETS.index(dataset) if dataset in DATASETS else "5to7"
        save(figure, options, f"tanh_figure{number}")
