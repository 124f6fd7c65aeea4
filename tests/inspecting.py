"""Runs a script that inspects itself, in any Python."""

import json
import os
import subprocess
import sys

from benchmarks import environments
from tests.helpers import script

VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13"]
# look() inspects from another thread, as the probe does, and returns bytes by path.
HARNESS = f"""
import gc, json, threading, weakref
sys.path.insert(0, {str(environments.ROOT / "distmem")!r})
import probe.inspection.inspector
sys.path.pop(0)

inspector = probe.inspection.inspector.Inspector(lambda: None)

def obey(**command):
    answers = []
    thread = threading.Thread(target=lambda: answers.append(inspector.obey(command)))
    thread.start()
    thread.join()
    return answers[0]

def look(deep=False):
    names, sizes = [], {{}}
    for path in obey(type="Look", deep=deep)["paths"]:
        names.append(("" if path["parent"] is None else names[path["parent"]]) + path["label"])
        sizes[names[-1]] = max(sizes.get(names[-1], 0), round(path["bytes"] / MIB))
    return sizes
"""


def output(tmp_path, source, python=sys.executable, **variables):
    command, env = [python, script(tmp_path, HARNESS + source)], {**os.environ, **variables}
    done = subprocess.run(command, capture_output=True, text=True, timeout=200, env=env)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)
