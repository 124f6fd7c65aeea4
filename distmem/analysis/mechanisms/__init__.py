"""Why a node leaks. Each module has a test, `explain`, and the FIXES for what it names.

A new mechanism is one module, and its place in this list.
"""

from distmem.analysis.mechanisms import autograd, counted, cycles, held, native, recompilation

# The most specific comes first.
ALL = (counted, cycles, autograd, recompilation, held, native)
FIXES: dict[str, str] = {name: fix for each in ALL for name, fix in each.FIXES.items()}
