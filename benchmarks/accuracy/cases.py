"""The kinds of job, and the truth about each. Rates, sizes and onsets are drawn from a seed."""

from __future__ import annotations

import dataclasses
import json
import random
import sys
from typing import Any

from benchmarks import environments
from distmem.units import MIB

SECONDS = 110
LIMIT_MB = 100_000


@dataclasses.dataclass
class Case:
    kind: str
    seed: int
    command: list[str]
    is_light: bool
    variables: dict[str, str] = dataclasses.field(default_factory=dict)
    leaking: list[str] = dataclasses.field(default_factory=list)  # Nodes.
    mechanism: str | None = None
    holder: str | None = None  # A name that the first holder's path must contain.
    onset_seconds: float = 0  # After the job is ready.
    bytes_per_second: float | None = None
    fills: bool = False  # Healthy, but resident memory ramps for longer than the shortest window.
    shows_capacity: bool = True

    @property
    def name(self) -> str:
        return f"{self.kind}-{self.seed}"


# Work, mechanism, holder, and whether it loses exactly the bytes that it is sent.
_LEAKS = (
    ("arrays", "container", "history", True),
    ("small_objects", "container", "episodes", False),
    ("strings", "container", "debug", True),
    ("views", "container", "first_pixels", True),
    ("function_cache", "cache", "features", True),
    ("dict_cache", "cache", "plan_cache", True),
    ("cycles", "cyclic-garbage", "Episode", True),
    ("chain", "container", "latest", True),
    ("closure", "container", "seen", True),
    ("growing_bytes", "container", "transcript", True),
    ("backlog", "container", "pending", True),
    ("in_every_thread", "container", "trajectory", True),
    ("malloc", "native", None, True),
    ("mappings", "native", None, True),
    ("threads", "threads", None, False),
    ("descriptors", "descriptors", None, False),
    ("processes", "processes", None, False),
    ("shared_mappings", "shared-memory", None, True),
    ("shared_segments", "shared-memory", None, True),
    ("staircase", "container", "checkpoints", True),
    ("rising_sawtooth", "container", "survivors", True),
    ("beside_deque", "container", "losses", True),
    ("beside_hinted", "container", "losses", True),
    ("beside_preallocated", "container", "losses", True),
    ("not_python", "native", None, False),
)
_LEVEL = (
    "idle steps_up start_up level_sawtooth wandering_backlog collected_cycles worker_churn "
    "thread_pool"
)
_FILLING = {
    **dict.fromkeys(
        ("bounded_deque", "deque_per_task", "bounded_queue", "bounded_cache"), "buffer"
    ),
    **dict.fromkeys(("preallocated_list", "object_array", "hinted_list"), "buffer"),
    **dict.fromkeys(("deque_per_field", "images"), "buffer"),
    **dict.fromkeys(("lazy_pages", "shared_segment", "named_segment"), "lazy-pages"),
    "mapped_file": "file-pages",
    "copy_on_write": "copy-on-write",
    "fragmentation": "allocator",
}
_ALLOCATORS = {"tcmalloc": "libtcmalloc_minimal.so.4", "jemalloc": "libjemalloc.so.2"}


def _light(
    kind: str, seed: int, work: str | None = None, leaks: bool = False, **changes: Any
) -> Case:
    rng = random.Random(f"{seed} {kind}")
    plan = {
        "work": work or kind,
        "seed": seed,
        "seconds": SECONDS,
        "workers": [rng.randrange(3)] if leaks else [0, 1, 2],
        "onset_seconds": rng.uniform(0, 20),
        "bytes_per_second": MIB * 2 ** rng.uniform(0.3, 2 if leaks else 1.5),
        "noise_bytes": rng.uniform(0, 12) * MIB,
    }
    plan.update(
        {
            name: rng.uniform(*value) if isinstance(value, tuple) else value
            for name, value in changes.items()
        }
    )
    case = Case(
        kind, seed, [sys.executable, "-m", "benchmarks.accuracy.job", json.dumps(plan)], True
    )
    case.onset_seconds, case.bytes_per_second = plan["onset_seconds"], plan["bytes_per_second"]  # type: ignore[assignment]
    case.leaking = [f"worker-{index}" for index in plan["workers"]] if leaks else []  # type: ignore[attr-defined]
    return case


def light(seed: int) -> list[Case]:
    replace = dataclasses.replace
    cases = []
    for work, mechanism, holder, is_exact in _LEAKS:
        case = replace(_light(work, seed, leaks=True), mechanism=mechanism, holder=holder)
        case.bytes_per_second = case.bytes_per_second if is_exact else None
        case.leaking = ["perl"] if work == "not_python" else case.leaking
        cases.append(case)
    variants: dict[str, dict[str, Any]] = {
        "all_workers": {"workers": [0, 1, 2], "bytes_per_second": (MIB, 2 * MIB)},
        "late_onset": {"onset_seconds": (55, 70), "bytes_per_second": 2 * MIB},
        "slow_under_noise": {
            "bytes_per_second": (0.4 * MIB, 0.7 * MIB),
            "noise_bytes": (20 * MIB, 50 * MIB),
        },
        **{f"arrays_{allocator}": {} for allocator in _ALLOCATORS},
    }
    for kind, changes in variants.items():
        cases.append(
            replace(
                _light(kind, seed, "arrays", True, **changes),
                mechanism="container",
                holder="history",
            )
        )
    cases += [_light(work, seed) for work in _LEVEL.split()]
    cases.append(_light("noisy", seed, "idle", noise_bytes=(40 * MIB, 120 * MIB)))
    cases += [replace(_light(work, seed), fills=True, mechanism=m) for work, m in _FILLING.items()]
    for allocator in _ALLOCATORS:
        cases.append(_light(f"sawtooth_{allocator}", seed, "level_sawtooth"))
        cases.append(
            replace(
                _light(f"deque_{allocator}", seed, "bounded_deque"), fills=True, mechanism="buffer"
            )
        )
    for work in ("plain_list", "long_sawtooth"):
        case = _light(work, seed, onset_seconds=(0, 3), seconds=SECONDS + 10)
        cases.append(replace(case, fills=True, shows_capacity=False))
    for case in cases:
        library = _ALLOCATORS.get(case.kind.rpartition("_")[2])
        case.variables = {"LD_PRELOAD": library} if library else {}
    return cases


def libraries(seed: int) -> list[Case]:
    cases = []
    for program, node, mechanism, holder in (
        ("reward_graph", None, "autograd-graph", "mean_reward"),
        ("sequential_ppo", None, "cyclic-garbage", "PPO"),
        ("static_argument", None, "recompilation", "sample_action"),
        ("data_loader", "DataLoader-worker/0", "container", "decoded"),
        ("dqn_replay", None, "lazy-pages", None),
    ):
        module = f"programs.reports.{program}"
        scale = random.Random(f"{seed} {program}").uniform(0.7, 1.4)
        command = [environments.python("torch"), "-m", module, str(SECONDS), f"--scale={scale:.2f}"]
        if holder:
            cases.append(
                Case(program, seed, command, False, {}, [node or module], mechanism, holder)
            )
            cases.append(Case(f"{program}_fixed", seed, [*command, "--fixed"], False))
        else:
            cases.append(Case(program, seed, command, False, mechanism=mechanism, fills=True))
    return cases


def r2d2(seed: int) -> list[Case]:
    cases = []
    for leak, node, mechanism, holder in (
        ("none", None, None, None),
        ("learner", "learner/0", "container", "_history"),
        ("actor", "actor/0", "container", "_frames"),
        ("replay", "replay/0", "container", "_frames"),
        ("writer", "actor/0", "native", None),
    ):
        rng = random.Random(f"{seed} r2d2 {leak}")
        command = [sys.executable, "-m", "programs.r2d2", f"--leak={leak}", "--seconds=70"]
        command += [
            f"--lstm_size={rng.randrange(128, 320)}",
            f"--leak_mb_per_hour={rng.uniform(2, 4) * 3600:.0f}",
        ]
        cases.append(
            Case(
                f"r2d2_{leak}",
                seed,
                command,
                False,
                {},
                [node] if node else [],
                mechanism,
                holder,
                fills=True,
            )
        )
    return cases
