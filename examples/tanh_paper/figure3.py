"""The tanh paper's Figure 3: 60 hidden layers whose widths alternate between 32 and 16, for 20 epochs.

By default MNIST with 3 seeds; --full adds CIFAR-10 and takes 10. --quick uses synthetic data.
"""

import matplotlib.pyplot as plt

from examples._script import save
from examples.tanh_paper._study import comparisons, pick, study_arguments

if __name__ == "__main__":
    options = study_arguments(__doc__, ["mnist"], ["mnist", "cifar-10"])
    seeds, epochs = pick(options, quick=(2, 4), default=(3, 20), full=(10, 20))
    results = comparisons(options, {"30 × (32, 16)": ([32, 16] * 30, seeds)}, epochs)

    size = (9, 3.4 * len(results))
    figure, panels = plt.subplots(len(results), 2, figsize=size, squeeze=False, layout="constrained")
    for ((dataset, network), result), row in zip(results.items(), panels, strict=True):
        print(dataset, result, sep="\n")
        for y, ax in zip(("accuracy", "loss"), row, strict=True):
            result.plot(y, ax=ax).set_title(f"{dataset}, {network}")
    save(figure, options, "tanh_figure3")
