"""The tanh paper's Table 2: 10 to 100 hidden layers of width 64.

By default MNIST and Fashion-MNIST, with 3 seeds and 10 epochs; the paper has 10 and 40. --quick uses
synthetic data.
"""

from examples.tanh_paper._study import DATASETS, comparisons, pick, print_scores, study_arguments

# Accuracy (%) and loss for Xavier, and then for D + Z.
PAPER = {
    ("mnist", 10): (96.55, 0.112, 97.04, 0.102),
    ("mnist", 50): (96.57, 0.123, 96.72, 0.109),
    ("mnist", 100): (94.08, 0.194, 96.06, 0.132),
    ("fashion-mnist", 10): (88.73, 0.319, 89.42, 0.305),
    ("fashion-mnist", 50): (87.72, 0.344, 88.51, 0.324),
    ("fashion-mnist", 100): (83.41, 0.463, 86.01, 0.382),
    ("cifar-10", 10): (48.39, 1.468, 48.41, 1.458),
    ("cifar-10", 50): (47.87, 1.474, 48.71, 1.461),
    ("cifar-10", 100): (46.71, 1.503, 48.96, 1.437),
}

if __name__ == "__main__":
    options = study_arguments(__doc__, DATASETS[:2], DATASETS)
    depths, seeds, epochs = pick(
        options, quick=((10, 50), 2, 1), default=((10, 50, 100), 3, 10), full=((10, 50, 100), 10, 40)
    )
    networks = {depth: ([64] * depth, seeds) for depth in depths}
    print_scores(comparisons(options, networks, epochs), "depth", PAPER)
