"""Redraw the tutorial's pictures from its own code. The other pictures come from `examples/`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

docs, namespace = Path(__file__).parent, {}
tutorial = (docs / "tutorial.md").read_text(encoding="utf-8")
for code, picture in re.findall(r"```python\n(.*?)```\n\n(?:!\[[^]]*\]\(([^)]*)\))?", tutorial, re.S):
    exec(code, namespace)
    if picture:
        plt.gcf().set_size_inches(6.4, 3.6)
        plt.savefig(docs / picture, dpi=110)
    plt.close("all")
