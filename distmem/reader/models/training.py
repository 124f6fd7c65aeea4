"""Which arrays are trained, which are copies of those, and which are an optimizer's."""

from __future__ import annotations

import collections
import dataclasses
import math
import time
from collections.abc import Iterable

from distmem.reader.arrays.base import Array, Block
from distmem.reader.cpython.interpreter import Interpreter
from distmem.reader.cpython.objects import Slot
from distmem.reader.heap.roots import Roots
from distmem.reader.heap.view import Heap
from distmem.reader.models import roles
from distmem.reader.models.leaves import Leaf, Leaves, Way
from distmem.reader.models.roles import GRADIENTS, OPTIMIZER, PARAMETERS, Role
from distmem.reader.records import ITEM, Model, Tensors

LIBRARIES = ("torch", "jax", "tensorflow", "acme")
_COPY_SHARE = 0.9  # Of a tree's elements that must match. A state dict has statistics too.
_AGREEING_READS, _MAX_READS, _AGREEMENT_SECONDS = 3, 24, 0.6
_MAX_COPIES = 4
_MAX_PARTS, _MAX_NAMES = 40, 3

Shapes = collections.Counter[tuple[int, ...]]


@dataclasses.dataclass
class Tree:
    role: Role
    leaves: list[Leaf]

    @property
    def shapes(self) -> Shapes:
        return _shapes(self.leaves)


@dataclasses.dataclass
class Training:
    model: Model
    trained: list[Leaf]  # The parameters, or an optimizer's array for each.
    leaves: list[Leaf]  # All that model.parts counts.
    has_optimizer: bool

    def __post_init__(self) -> None:
        arrays = [leaf.array for leaf in self.leaves]
        self._blocks = {block.address for array in arrays for block in array.blocks}
        self._texts = {array.text for array in arrays}

    def has(self, array: Array, block: Block) -> bool:
        """JAX's arrays have been replaced since, so they are known by their shape."""
        if _is_jax(array):
            return array.text in self._texts
        return block.address in self._blocks


def find(interpreter: Interpreter, heap: Heap, roots: Roots) -> Training | None:
    if not any(name in roots.modules for name in LIBRARIES):
        return None
    reader, slots = Leaves(heap), roots.of_the_user()
    leaves = reader.below(slots)
    found = _training(leaves)
    if not found or not found.has_optimizer:  # The loop may be a library's.
        inner = roots.variables(roots.calls)
        more = reader.below(inner)
        if (better := _training(leaves + more)) and (not found or better.has_optimizer):
            found, slots, leaves = better, slots + inner, leaves + more
    if not reader.is_whole:
        return None
    changing = {leaf.way[0].slot for leaf in leaves if _is_jax(leaf.array)}
    is_settled = not _is_jax(found.trained[0].array) if found else reader.is_steady
    if is_settled:
        return found
    agreed = _agreed(heap, [slot for slot in slots if slot.address in changing], found)
    return agreed or (found if reader.is_steady else None)


def _agreed(heap: Heap, slots: list[Slot], first: Training | None) -> Training | None:
    """New arrays take freed ones' addresses, which can fool a read, but seldom three alike."""
    reads, deadline = [first] if first else [], time.process_time() + _AGREEMENT_SECONDS
    for _ in range(_MAX_READS if slots else 0):
        reads += filter(None, [_training(Leaves(heap).below(slots))])
        if sum(read.model == reads[-1].model for read in reads) == _AGREEING_READS:
            return reads[-1]
        if time.process_time() > deadline:
            break
    counts = [read.model.count for read in reads]
    agreeing = [read for read in reads if counts.count(read.model.count) >= _AGREEING_READS]
    return max(agreeing, key=lambda r: (counts.count(r.model.count), len(r.leaves)), default=None)


def _training(leaves: list[Leaf]) -> Training | None:
    placed = [(leaf, role) for leaf in leaves if (role := roles.of(leaf))]
    trees = _trees(placed)
    trained, names = _optimized(placed) or _mirrored(placed) or ([], [])
    source = f"what {_listed(names)} train{'s' * (len(names) == 1)}"
    if not (has_optimizer := bool(trained)):
        chosen = _distinct(trees)
        trained = [leaf for tree in chosen for leaf in tree.leaves]
        source = f"the arrays in {_listed([_text(tree.role.tree) for tree in chosen])}"
    if not trained:
        return None
    shapes = _shapes(trained)
    trees = [tree for tree in trees if tree.role.is_sure or _is_like(tree, shapes)]
    weights = {leaf.array.shape: leaf.array.element_bytes for leaf in trained}
    for tree in trees[::-1]:  # Moments may be wider than their parameters.
        if tree.role.kind == PARAMETERS and not tree.role.is_copy:
            weights.update({leaf.array.shape: leaf.array.element_bytes for leaf in tree.leaves})
    size = sum(math.prod(shape) * count * weights[shape] for shape, count in shapes.items())
    trees = [tree for tree in trees if not _is_history(tree, shapes)]
    model = Model(_elements(shapes), size, source, _parts(trees))
    return Training(model, trained, [leaf for t in trees for leaf in t.leaves], has_optimizer)


def _trees(placed: list[tuple[Leaf, Role]]) -> list[Tree]:
    """An array that several ways lead to is in the tree that says most about it."""
    trees: dict[tuple[str, str], Tree] = {}
    seen: set[int] = set()
    for leaf, role in sorted(
        placed, key=lambda e: (not e[1].is_sure, not _is_in_module(e[0]), len(e[1].tree))
    ):
        if _is_jax(leaf.array) or leaf.way[-1].address not in seen:
            seen.add(leaf.way[-1].address)
            trees.setdefault((_text(role.tree), role.kind), Tree(role, [])).leaves.append(leaf)
    return list(trees.values())


def _optimized(placed: list[tuple[Leaf, Role]]) -> tuple[list[Leaf], list[str]] | None:
    """PyTorch's optimizers list their parameters."""
    given: dict[Way, dict[int, Leaf]] = collections.defaultdict(dict)
    for leaf, _ in placed:
        if roles.is_optimized(leaf) and leaf.array.is_trainable:
            given[leaf.way[:-4]][leaf.way[-1].address] = leaf
    given = {way: own for way, own in given.items() if _is_model(_shapes(own.values()))}
    leaves = {address: leaf for own in given.values() for address, leaf in own.items()}
    return (list(leaves.values()), list(map(_text, given))) if leaves else None


def _mirrored(placed: list[tuple[Leaf, Role]]) -> tuple[list[Leaf], list[str]] | None:
    """Other optimizers keep an array for each. A call may hold an older state of its caller's."""
    fields: dict[Way, Tree] = {}
    for leaf, role in placed:
        if role.moments:
            fields.setdefault(role.moments, Tree(role, [])).leaves.append(leaf)
    scopes: dict[object, dict[object, Tree]] = collections.defaultdict(dict)
    by_size = sorted(fields.items(), key=lambda entry: _elements(entry[1].shapes))
    fullest = {way[:-1]: (way, tree) for way, tree in by_size}  # One of each state's moments.
    for way, tree in map(fullest.__getitem__, dict.fromkeys(way[:-1] for way in fields)):
        if _is_model(tree.shapes):
            scope = tree.role.is_copy, way[0].label.rpartition(".")[0], way[0].label == "self"
            scopes[scope].setdefault((_text(way[:-1]), frozenset(tree.shapes.items())), tree)
    ranked = [list(each.values()) for each in scopes.values()]
    best = max(
        ranked,
        key=lambda trees: (not trees[0].role.is_copy, sum(_elements(t.shapes) for t in trees)),
        default=[],
    )
    leaves = [leaf for tree in best for leaf in tree.leaves]
    return (leaves, [_text(tree.role.tree) for tree in best]) if leaves else None


def _distinct(trees: list[Tree]) -> list[Tree]:
    """With no optimizer to say, a tree with the shapes of another is a copy of it."""
    trees = [t for t in trees if t.role.kind == PARAMETERS and _is_model(t.shapes)]
    sure = [tree for tree in trees if tree.role.is_sure]
    likely = [tree for tree in sure if _has_matrix(tree)] or sure or filter(_has_layers, trees)
    chosen: list[Tree] = []
    for tree in sorted(likely, key=lambda t: (t.role.is_copy, -_elements(t.shapes))):
        if tree.shapes - _shapes(leaf for each in chosen for leaf in each.leaves):
            is_larger_copy = tree.role.is_copy and any(not t.shapes - tree.shapes for t in chosen)
            chosen += [tree] * (not is_larger_copy)
    return chosen


def _has_matrix(tree: Tree) -> bool:
    return any(len(shape) > 1 for shape in tree.shapes)


def _has_layers(tree: Tree) -> bool:
    """Weights, each with a bias as long as its last axis, or under a name such as `weights`."""
    matrices = [shape for shape in tree.shapes if len(shape) > 1]
    has_biases = all(shape[-1:] in tree.shapes or shape[:1] in tree.shapes for shape in matrices)
    is_pair = len(tree.leaves) == 2 and not any(shape[-1:] in tree.shapes for shape in matrices)
    is_layers = has_biases and not is_pair and len({shape[0] for shape in tree.shapes if shape}) > 1
    return bool(matrices and _is_jax(tree.leaves[0].array)) and (
        is_layers or roles.names_a_model(tree.role.tree)
    )


def _is_like(tree: Tree, trained: Shapes) -> bool:
    matching = _elements(
        collections.Counter({s: n for s, n in tree.shapes.items() if s in trained})
    )
    is_several = len(tree.shapes) > 1 or tree.shapes == trained
    return is_several and matching >= _COPY_SHARE * _elements(tree.shapes)


def _is_history(tree: Tree, trained: Shapes) -> bool:
    """Many copies in one container are data that the job has kept."""
    repeats = (count / trained[shape] for shape, count in tree.shapes.items() if shape in trained)
    is_listed = any(link.label == ITEM for link in tree.leaves[0].way[: len(tree.role.tree) + 1])
    return tree.role.kind == PARAMETERS and is_listed and max(repeats, default=0) > _MAX_COPIES


def _parts(trees: list[Tree]) -> list[Tensors]:
    parts: dict[tuple[str, str], Tensors] = {}
    seen: set[int] = set()
    for tree in trees:
        for _, array in tree.leaves:
            for block in array.blocks:
                if _is_jax(array) or block.address not in seen:
                    seen.add(block.address)
                    name, kind = _text(tree.role.tree), tree.role.kind
                    if block is array.gradient:
                        name, kind = f"gradients of {name}", GRADIENTS
                    elif len(parts) >= _MAX_PARTS and (name, kind) not in parts:
                        name = "other optimizers" if kind == OPTIMIZER else "other models"
                    part = parts.setdefault((name, kind), Tensors(name, kind))
                    part.device_bytes += block.bytes * array.is_on_device
                    part.bytes += block.bytes * (not array.is_on_device)
    return list(parts.values())


def _is_model(shapes: Shapes) -> bool:
    """A lone number, such as a learned temperature, is none."""
    return _elements(shapes) > 1


def _is_in_module(leaf: Leaf) -> bool:
    return not roles.is_optimized(leaf) and any("Module" in link.kind.names for link in leaf.way)


def _is_jax(array: Array) -> bool:
    return array.text.startswith("jax")


def _shapes(leaves: Iterable[Leaf]) -> Shapes:
    return collections.Counter(leaf.array.shape for leaf in leaves)


def _elements(shapes: Shapes) -> int:
    return sum(math.prod(shape) * count for shape, count in shapes.items())


def _text(way: Way) -> str:
    return "".join(link.label for link in way)[:200]


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    more = [f"{len(names) - _MAX_NAMES} more"] * (len(names) > _MAX_NAMES)
    *first, last = [*names[:_MAX_NAMES], *more] or [""]
    return f"{', '.join(first)} and {last}" if first else last
