"""Runs some of CPython's own tests alone and under `distmem run`, and compares each result.

.venv/bin/python -m benchmarks.cpython_tests "$(tools/find-python 3.12)"
"""

from __future__ import annotations

import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import environments

MODULES = ("gc", "threading", "atexit", "os", "sys", "subprocess")


def outcomes(python: str, modules: Sequence[str], home: Path) -> list[dict[str, str]]:
    """Each test's, alone and then watched."""

    def run(name: str, prefix: list[str]) -> dict[str, str]:
        results = home / f"{name}.xml"
        suite = [python, "-m", "test", f"--junit-xml={results}", *(f"test_{m}" for m in modules)]
        subprocess.run(
            [*prefix, *suite],
            cwd=home,
            env=environments.variables(),
            capture_output=True,
            # A shell ignores it for a job in the background, and test_threading then never ends.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            input=b"",
        )
        return {
            case.attrib["name"]: " ".join(sorted({c.tag for c in case if "system" not in c.tag}))
            or "passed"
            for case in ElementTree.parse(results).iter("testcase")
        }

    watched = [sys.executable, "-m", "distmem", "run", f"--dir={home}/run", "--"]
    with futures.ThreadPoolExecutor() as pool:
        return list(pool.map(run, ("alone", "watched"), ([], watched)))


def main() -> None:
    for python in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as home:
            alone, watched = outcomes(python, MODULES, Path(home))
        different = [name for name in {**alone, **watched} if alone.get(name) != watched.get(name)]
        print(f"{python}: {len(different)} of {len(alone)} results differ", flush=True)
        for name in different:
            print(f"    {name}: {alone.get(name)} alone, {watched.get(name)} watched")


if __name__ == "__main__":
    main()
