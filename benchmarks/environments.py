"""A Python environment for each heavy stack, made on first use. None has distmem installed.

python -m benchmarks.environments torch
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
OUTPUT = ROOT / "benchmarks" / "output"
PACKAGES = {
    "torch": (
        "torch==2.13.0 stable-baselines3==2.9.2 jax==0.10.2 ray[rllib]==2.61.0 pyarrow "
        "absl-py jinja2 msgspec plotly psutil"  # For monitor_ray, which runs from the checkout.
    ),
    "frameworks": (
        "torch==2.13.0 stable-baselines3==2.9.2 lightning==2.6.6 transformers==5.27.1 "
        "accelerate==1.16.0 jax==0.10.2 flax==0.12.8 optax==0.2.9 dm-haiku==0.0.17 grain==0.2.19 "
        "orbax-checkpoint==0.12.13"
    ),
    "brax": (
        "torch==2.13.0 torchrl==0.7.1 tensordict==0.7.2 brax==0.12.1 jax==0.4.38 jaxlib==0.4.38 "
        "mujoco==3.2.7 mujoco-mjx==3.2.7 flax==0.10.4 numpy==2.2.3"
    ),
    "peers": "memory_profiler==0.61.0 psrecord==1.4 guppy3 memray scalene jax==0.10.2",
    "acme-peers": "-r requirements.txt memray scalene",
}


def existing(name: str) -> Path | None:
    home = OUTPUT / "environments" / name
    return home / "bin" / "python" if (home / "ready").exists() else None


def python(name: str) -> str:
    home = OUTPUT / "environments" / name
    if not existing(name):
        print(f"Making the environment {name}", flush=True)
        shutil.rmtree(home, ignore_errors=True)
        version = "3.10" if name.startswith("acme") else "3.11"
        base = subprocess.check_output([ROOT / "tools" / "find-python", version], text=True).strip()
        subprocess.run([base, "-m", "venv", home], check=True)
        subprocess.run(
            [home / "bin" / "pip", "install", "-qq", "--no-compile", *PACKAGES[name].split()],
            cwd=ROOT,
            check=True,
        )
        (home / "ready").touch()
    return str(home / "bin" / "python")


def variables(**extra: str) -> dict[str, str]:
    """For a job that imports from this checkout, on one core."""
    return {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        **extra,
    }


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        print(python(wanted))
