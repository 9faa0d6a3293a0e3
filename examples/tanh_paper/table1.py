"""The tanh paper's Table 1: 20 hidden layers of width 2 to 128, trained for 20 epochs.

By default MNIST and Fashion-MNIST, with 10 seeds (3 at width 128). --quick uses synthetic data.
"""

from examples.tanh_paper._study import DATASETS, print_scores, study_arguments, width_study

# Accuracy (%) and loss for Xavier, and then for D + Z.
PAPER = {
    ("mnist", 2): (49.78, 1.632, 62.82, 1.185),
    ("mnist", 8): (68.00, 0.958, 77.95, 0.706),
    ("mnist", 32): (91.67, 0.277, 92.51, 0.255),
    ("mnist", 128): (95.45, 0.154, 96.12, 0.134),
    ("fashion-mnist", 2): (42.89, 1.559, 51.65, 1.324),
    ("fashion-mnist", 8): (68.55, 0.890, 71.31, 0.777),
    ("fashion-mnist", 32): (81.03, 0.533, 83.06, 0.475),
    ("fashion-mnist", 128): (86.20, 0.389, 87.12, 0.359),
    ("cifar-10", 2): (32.82, 1.921, 38.16, 1.780),
    ("cifar-10", 8): (43.51, 1.608, 47.04, 1.505),
    ("cifar-10", 32): (48.62, 1.473, 48.80, 1.463),
    ("cifar-10", 128): (47.58, 1.510, 48.51, 1.471),
}

if __name__ == "__main__":
    options = study_arguments(__doc__, DATASETS[:2], DATASETS)
    print_scores(width_study(options), "width", PAPER)
