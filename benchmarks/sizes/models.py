"""Parameter counts and step rates with no hints, and whether the same nodes' parts add up."""

from __future__ import annotations

from benchmarks.sizes import parts, runs
from benchmarks.sizes.checks import Check, near
from programs.frameworks.truth import TRAINING_SECONDS

_RATE_TOLERANCE = 0.05
# Each case's module in programs.frameworks, and its arguments.
CASES = {
    "torch_ema": "torch_ema",
    "lightning": "lightning_autoencoder",
    "hugging_face": "hugging_face",
    "ddp": "ddp",
    "sb3_ppo": "sb3 ppo",
    "sb3_sac": "sb3 sac",
    "sb3_dqn": "sb3 dqn",
    "haiku": "haiku_classifier",
    "linen": "linen_ddpg",
    "nnx": "nnx_classifier",
    "pytree": "pytree_sgd",
    "acme_r2d2": "acme_agents.r2d2",
    "acme_sac": "acme_agents.sac",
    "acme_td3": "acme_agents.td3",
    "acme_d4pg": "acme_agents.d4pg",
}


def _train(name: str) -> runs.Run:
    module, *arguments = f"programs.frameworks.{CASES[name]}".split()
    arguments.insert(0, str(TRAINING_SECONDS))
    if name.startswith("acme"):
        return runs.launch(name, module, *arguments)
    return runs.watch(name, [runs.python(needs_frameworks=True), "-m", module, *arguments])


def score(name: str) -> list[Check]:
    run, checks = _train(name), []
    for truth in run.told("parameter_count"):
        node, rate = run.node(truth), truth["steps_per_second"]
        checks += [
            near("parameters", node.parameter_count, truth["parameter_count"], 0, "{:,}".format),
            near("steps a second", node.events_per_second, rate, _RATE_TOLERANCE, "{:.2f}".format),
            *parts.accounted_for(node),
        ]
    if name == "acme_r2d2":
        for other in ("actor/0", "replay/0"):
            checks += [c.about(other) for c in parts.accounted_for(run.node({"node": other}))]
    return checks
