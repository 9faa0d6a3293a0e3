"""Print every speed and memory target beside its baseline. Name scripts to run only those."""

import os
import platform
import subprocess
import sys
from pathlib import Path

scripts = {
    path.stem.removesuffix("_speed"): path for path in sorted(Path(__file__).parent.glob("*_speed.py"))
}
if not set(sys.argv[1:]) <= set(scripts):
    sys.exit(f"usage: python benchmarks/run.py [{' | '.join(scripts)}] ...")

print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
for name in sys.argv[1:] or scripts:
    print(f"\n{name}", flush=True)
    subprocess.run([sys.executable, scripts[name]], check=True)  # a process each, so that none warms the next
