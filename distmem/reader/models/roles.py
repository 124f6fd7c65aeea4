"""What an array may be to the training, from the classes and the names on the way to it."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

from distmem.reader.models.leaves import Leaf, Way

PARAMETERS, GRADIENTS, OPTIMIZER = "parameters", "gradients", "optimizer"
_PARAMETER_WORDS = {"param", "params", "parameters"}
_MODEL_WORDS = {"weights", "theta", "model", "net", "network"}
_GRADIENT_WORDS = {"grad", "grads", "gradient", "gradients", "updates"}
_MOMENT_WORDS = frozenset("m v mu nu ms trace momentum velocity moments squares adam opt".split())
_COPY_WORDS = frozenset(
    """target targ ema avg average averaged swa polyak slow shadow teacher ref reference best old
    prev previous last new next init initial copy saved snapshot restored checkpoint ckpt""".split()
)


class Role(NamedTuple):
    tree: Way  # What holds it and its like.
    kind: str
    is_sure: bool  # By its class, or by a name such as `params`.
    is_copy: bool  # By name.
    moments: Way = ()  # In an optimizer, the field that has one array for each parameter.


def of(leaf: Leaf) -> Role | None:
    """None for what can only be data."""
    way, array = leaf
    names = [words(link.label) for link in way]
    is_copy = any(_COPY_WORDS.intersection(each) for each in names)
    is_declared = any(not {"Parameter", "Param"}.isdisjoint(link.kind.names) for link in way)
    is_declared |= is_optimized(leaf) or (array.is_trainable and array.text.startswith("tf."))
    states = [at for at, link in enumerate(way[:-1]) if link.is_optimizer]
    if states and not is_declared:
        field = states[-1] + 1
        moments = way[: field + 1] if _MOMENT_WORDS.intersection(names[field]) else ()
        return Role(_without_items(way[: states[0] + 1]), OPTIMIZER, True, is_copy, moments)
    if "float" not in array.dtype and not is_declared:
        return None
    modules = [at for at, link in enumerate(way) if "Module" in link.kind.names]
    named = [at for at, each in enumerate(names) if _PARAMETER_WORDS.intersection(each)]
    if modules and not is_declared:  # Equinox has bare arrays. Other libraries' are statistics.
        is_variable = any("Variable" in link.kind.names for link in way)
        modules = modules if array.text.startswith("jax") and not is_variable else []
        named = []
    depth = (modules or named or [_outermost_container(way)])[0]
    depth = next((at for at in range(depth, len(way)) if _COPY_WORDS & {*names[at]}), depth)
    kind = PARAMETERS
    if not is_declared and _GRADIENT_WORDS.intersection(names[depth]):
        kind = GRADIENTS
    elif not (is_declared or named) and _MOMENT_WORDS.intersection(names[depth]):
        kind = OPTIMIZER
    return Role(way[: depth + 1], kind, bool(is_declared or modules or named), is_copy)


def is_optimized(leaf: Leaf) -> bool:
    """Whether a PyTorch optimizer was given it."""
    return [link.label for link in leaf.way[-4:-1]] == [".param_groups", "[*]", "['params']"]


def names_a_model(tree: Way) -> bool:
    return bool(_MODEL_WORDS.intersection(words(tree[-1].label)[-1:]))


@functools.lru_cache(4096)
def words(label: str) -> tuple[str, ...]:
    """`main().target_qParams` has target, q and params."""
    return tuple(w.lower() for w in re.findall("[A-Z]?[a-z]+|[A-Z]+", label.rpartition(".")[2]))


def _outermost_container(way: Way) -> int:
    depth = len(way) - 1
    while depth and way[depth - 1].is_tree:
        depth -= 1
    return depth


def _without_items(way: Way) -> Way:
    """Optax chains its states in a tuple."""
    return _without_items(way[:-1]) if way[1:] and way[-1].label == "[*]" else way
