"""Which job a recording belongs to, and which part of that job it is."""

from __future__ import annotations

import contextlib
import os
import time

from distmem.collection.nodes import Job
from distmem.collection.processes import procfs
from distmem.monitor.spec import Spec
from distmem.reader.libraries import names

# Variables that all tasks of one launch share. A batch script outside srun has no step.
_SCHEDULERS = (
    ("slurm", ("SLURM_JOB_ID", "SLURM_STEP_ID")),
    ("slurm", ("SLURM_JOB_ID", "SLURM_PROCID")),
    ("mpi", ("PMIX_NAMESPACE",)),
)


def describe_job(plan: Spec, file_stem: str) -> Job:
    name, rank = plan.settings.job or _scheduler_tag(), names.rank(os.environ)
    part = plan.host if rank is None else f"{plan.host}/{rank}"
    job = Job(name or file_stem, part, plan.host, time.time(), plan.settings, plan.source)
    job.is_named, job.main_script = name is not None, plan.main_script
    with contextlib.suppress(OSError):
        job.monitor = procfs.identity(os.getpid())
    return job


def _scheduler_tag() -> str | None:
    for scheduler, variables in _SCHEDULERS:
        if all(name in os.environ for name in variables):
            shared = [os.environ[name] for name in variables if name != "SLURM_PROCID"]
            return f"{scheduler}-{'.'.join(shared)}"
    return None


def rendezvous_tag(rendezvous: int) -> str:
    """Without a scheduler or a name, the ranks' common rendezvous ties their hosts together."""
    return f"ranks-{rendezvous:x}"
