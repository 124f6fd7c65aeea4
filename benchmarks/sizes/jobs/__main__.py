"""python -m benchmarks.sizes.jobs MODULE.FUNCTION [SECONDS]"""

import importlib
import sys

from programs.frameworks.truth import tell

module, function = sys.argv[1].split(".")
tell(main=True)
getattr(importlib.import_module(f"{__package__}.{module}"), function)(*map(float, sys.argv[2:]))
