"""Acme's stock agents under Launchpad. Each takes `--distmem_dir` after its seconds."""

import programs.r2d2  # noqa: F401  # Gives Acme the names that JAX has dropped.
