"""Bytes by reference path, breadth first, so that each object counts under its shortest path."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from distmem.reader.arrays.base import Array, Block
from distmem.reader.cpython.objects import Slot
from distmem.reader.cpython.types import Kind
from distmem.reader.heap import labels as label
from distmem.reader.heap import paths
from distmem.reader.heap.edges import Edges, Weights, edges, joined, sample
from distmem.reader.heap.paths import Places, Totals
from distmem.reader.heap.references import Batch
from distmem.reader.heap.seen import Seen
from distmem.reader.heap.view import MAX_BYTES, Heap
from distmem.reader.memory import Unreadable, is_pointer
from distmem.reader.pages import Mask, Words, are_pointers

_PATH_OBJECTS = 4096  # Read in full at one path and depth. More are sampled.
_PATH_ITEMS, _MIN_ITEMS = 8192, 32  # The same for all its containers' items, and for one's.
_WAVE_OBJECTS = 200_000  # Past that, samples are smaller.
_BATCH_OBJECTS, _BATCH_ITEMS = 8192, 250_000  # So that their pages fit in the cache.
_REGION_PAGES = 6000
_MAX_OBJECTS = 3_000_000
_MAX_DEPTH = 24
_SMALL_BYTES = 2048  # A smaller leaf is counted with its parent.
_POOLED_BYTES = 512  # Python keeps objects up to this size in its own arenas.
_FEW_REFERENCES = 3  # An object with more is taken to be shared by items that were not sampled.
_MAX_CHAINS, _MAX_LINKS = 4, 20_000
_LARGE_ARRAY_BYTES = 16 * 2**20


class OutOfTime(Exception):
    pass


def shared_weights(totals: Weights, sightings: Words, references: Words) -> Weights:
    """How many objects each stands for, from the weights of the references that led to it."""
    sharers = np.where(references > _FEW_REFERENCES, np.maximum(references, sightings), sightings)
    return np.maximum(totals / sharers, 1)


class Walk:
    def __init__(self, heap: Heap, is_users_class: Callable[[int], bool]) -> None:
        self.heap, self._is_users_class = heap, is_users_class
        self.seen, self.totals = Seen(), Totals(heap)
        self.deadline = 0.0  # On this process's CPU clock.
        self.in_libraries = False
        self.sampled: set[int] = set()  # Types of which one instance stood for others.
        self.functions: list[Words] = []
        self.foreign: dict[int, list[int]] = {}  # A few instances of each extension's type.
        self.large_arrays: list[tuple[int, int]] = []
        self.locate: Callable[[Array, Block], Sequence[float]] | None = None  # For a census.
        self.small_object_bytes = 0.0
        self._blocks: set[int] = set()

    def names(self, roots: Iterable[Slot]) -> None:
        """Roots that share a label share a path, as one function's local does in every thread."""
        self.follow(self._from_top(roots))

    def modules(self, roots: Iterable[Slot]) -> None:
        found, heap = self._from_top(roots), self.heap
        found = found.where(
            heap.catalogue["kind"][heap.headers(found.targets).numbers] == Kind.MODULE
        )
        self.follow(found._replace(targets=heap.pages[found.targets + heap.layout.body]), True)

    def _from_top(self, roots: Iterable[Slot]) -> Edges:
        name = self.heap.labels.of
        found = [(0, name(r.name), r.value, 1, r.address) for r in roots if is_pointer(r.value)]
        return edges(*zip(*found)) if found else joined([])

    def follow(self, references: Edges, are_namespaces: bool = False) -> None:
        places = paths.TOP
        while len(references.targets):
            waves = [self._wave(places, part, are_namespaces) for part in self._regions(references)]
            firsts = np.cumsum([0, *(len(above.paths) for above, _ in waves)])
            places = Places(*map(np.concatenate, zip(*(above for above, _ in waves))))
            references = joined(
                [e._replace(owners=e.owners + n) for (_, e), n in zip(waves, firsts)]
            )
            are_namespaces = False

    def _regions(self, references: Edges) -> Iterable[Edges]:
        """Libraries' objects are everywhere, so they are read a cacheful of pages at a time."""
        if not self.in_libraries or len(references.targets) < _REGION_PAGES:
            return [references]
        bounds = np.unique(references.targets >> 12)[_REGION_PAGES::_REGION_PAGES] << 12
        regions = bounds.searchsorted(references.targets, "right")
        return (references.where(np.flatnonzero(regions == at)) for at in range(len(bounds) + 1))

    def _wave(self, owners: Places, found: Edges, are_namespaces: bool) -> tuple[Places, Edges]:
        catalogue = self.heap.catalogue
        if not self.in_libraries:
            self.heap.catch_arrays(found)
        found, numbers, sizes, lengths = self._new(owners, found)
        places, is_head, is_link = self._place(owners.where(found.owners), found.labels, numbers)
        is_leaf = catalogue["is_leaf"][numbers] != 0
        self._charge(places, sizes * is_leaf)
        kept, shares, sharers = _thin(places.paths, np.flatnonzero(~is_leaf))
        found, numbers, places = found.where(kept), numbers[kept], places.where(kept)
        found.weights[:] *= shares
        self._notice(found, numbers)
        is_namespace = (found.labels == label.NAMESPACE) | are_namespaces
        quotas = np.maximum(_PATH_ITEMS // sharers, _MIN_ITEMS)
        amounts = np.zeros((6, len(numbers)))
        amounts[paths.GRAPH_NODES] = catalogue["is_graph_node"][numbers]
        amounts[paths.OPAQUE] = catalogue["is_opaque"][numbers] * (not self.in_libraries)
        parts, blocks = [self._rest_of_chains(found, numbers, is_link[kept])], []
        for at in self._batches(found.targets, np.minimum(lengths[kept], quotas)):
            batch = Batch(self.heap, found.targets[at], numbers[at], quotas[at], is_namespace[at])
            is_container = (batch.lengths >= 0) & is_head[kept[at]] & ~is_namespace[at]
            amounts[paths.BYTES, at] = batch.table_bytes
            amounts[paths.LENGTH :, at] = batch.lengths, batch.capacities, is_container
            amounts[paths.LENGTH :, at] *= is_container
            amounts[paths.OPAQUE, at[batch.unreadable_arrays]] = not self.in_libraries
            blocks += self._arrays(batch, at, places, is_head[kept[at]], amounts)
            passed = np.concatenate([batch.closures.targets, batch.cells])
            self.seen.add(passed[are_pointers(passed)])
            is_new = ~self.seen.has(batch.edges.targets)
            if not self.in_libraries:  # A name may since have been bound to another array.
                is_new |= np.isin(batch.edges.targets, list(self.heap.caught)) & (
                    batch.edges.slots != 0
                )
            new = batch.edges.where(np.flatnonzero(is_new))
            sources = at[new.owners]
            parts.append(new._replace(owners=sources, weights=new.weights * found.weights[sources]))
        amounts *= found.weights
        self._charge_blocks(blocks, places, found.weights, amounts[paths.BYTES])
        amounts[paths.BYTES] += sizes[kept] * shares
        below = joined(parts)
        has_edges = np.bincount(below.owners, minlength=len(numbers)) > 0
        is_listed = np.ones(len(numbers), bool)
        if self.in_libraries:  # A path for each of their functions would double the work.
            is_listed = has_edges | (amounts[paths.BYTES] >= _SMALL_BYTES) | (sharers > 1)
            self._charge(owners, np.bincount(found.owners, amounts[paths.BYTES] * ~is_listed))
        self.totals.add(places.where(is_listed), amounts[:, is_listed])
        below = below._replace(owners=(np.cumsum(has_edges) - 1)[below.owners])
        return places.where(has_edges), below

    def _new(self, owners: Places, found: Edges) -> tuple[Edges, Words, Weights, Words]:
        """The first reference to each new object, with that object's type, bytes and length.

        Small leaves are charged to their owners here, and left out.
        """
        catalogue = self.heap.catalogue
        addresses, firsts, groups, sightings = np.unique(found.targets, True, True, True)
        totals = np.bincount(groups, found.weights)
        del groups
        parts = []
        for start in range(0, len(addresses), _BATCH_ITEMS // 8):
            part = slice(start, start + _BATCH_ITEMS // 8)
            numbers, references, sizes, lengths = self.heap.headers(addresses[part])
            kinds = catalogue["kind"][numbers]
            is_new = (numbers != 0) & (kinds != Kind.MODULE) & ~self.seen.has(addresses[part])
            for at in () if self.in_libraries else np.flatnonzero(is_new & (kinds == Kind.CLASS)):
                is_new[at] = self._is_users_class(int(addresses[start + at]))
            self.seen.add(addresses[part][is_new])
            weights = shared_weights(totals[part], sightings[part], references)
            if not self.in_libraries:
                self.small_object_bytes += (sizes * weights)[
                    is_new & (sizes <= _POOLED_BYTES)
                ].sum()
            sizes = sizes * weights * is_new
            is_minor = (catalogue["is_leaf"][numbers] != 0) & (sizes < _SMALL_BYTES)
            self._charge(owners, np.bincount(found.owners[firsts[part]], sizes * is_minor))
            columns = firsts[part], weights, numbers, sizes, lengths
            parts.append([column[is_new & ~is_minor] for column in columns])
        firsts, weights, *rest = map(np.concatenate, zip(*parts))
        order = np.lexsort((firsts, found.owners[firsts]))  # Neighbours stay together.
        chosen = found.where(firsts[order])._replace(weights=weights[order])
        return chosen, rest[0][order], rest[1][order], rest[2][order]

    @staticmethod
    def _place(above: Places, labels: Words, numbers: Words) -> tuple[Places, Mask, Mask]:
        """Also says which start a path of their own, and which are links of a chain."""
        is_link = (labels == above.labels) & (numbers == above.numbers) & (labels != label.ITEM)
        is_part = (labels == label.PART) | (labels == label.NAMESPACE)
        is_head = ~(is_part | is_link) & (above.depths < _MAX_DEPTH) | (above.depths == 0)
        below = above.below(labels, numbers)
        return Places(*(np.where(is_head, *pair) for pair in zip(below, above))), is_head, is_link

    def _charge(self, places: Places, sizes: Weights) -> None:
        if len(at := np.flatnonzero(sizes)):
            amounts = np.zeros((6, len(at)))
            amounts[paths.BYTES] = sizes[at]
            self.totals.add(places.where(at), amounts)

    def _batches(self, addresses: Words, lengths: Words) -> Iterable[Words]:
        """Neighbours in memory go together."""
        order = addresses.argsort()
        costs = np.cumsum(lengths[order] / _BATCH_ITEMS + 1 / _BATCH_OBJECTS).astype(int)
        for at in np.split(order, np.flatnonzero(np.diff(costs)) + 1) if len(order) else ():
            if time.process_time() > self.deadline or len(self.seen) > _MAX_OBJECTS:
                raise OutOfTime
            yield at

    def _notice(self, found: Edges, numbers: Words) -> None:
        catalogue = self.heap.catalogue
        self.sampled.update(np.unique(numbers[found.weights > 1]).tolist())
        self.functions.append(found.targets[catalogue["kind"][numbers] == Kind.FUNCTION])
        at = np.flatnonzero(catalogue["is_opaque"][numbers])[:_PATH_OBJECTS]
        for number, address in zip(numbers[at].tolist(), found.targets[at].tolist()):
            if len(known := self.foreign.setdefault(number, [])) < _MIN_ITEMS:
                known.append(address)

    def _arrays(
        self, batch: Batch, at: Words, places: Places, is_head: Mask, amounts: Weights
    ) -> list[tuple[int, Array, Block]]:
        blocks = []
        for place, array in batch.arrays.items():
            owner = int(at[place])
            own = [block for block in array.blocks if 0 < block.bytes < MAX_BYTES]
            blocks += [(owner, array, block) for block in own]
            if is_head[place]:
                size = sum(block.bytes for block in own)
                self.totals.describe(int(places.paths[owner]), size, array.text)
            if array.graph_nodes:
                amounts[paths.GRAPH_NODES, owner] += array.graph_nodes
            if own and own[0].bytes >= _LARGE_ARRAY_BYTES and array.text.startswith("ndarray"):
                self.large_arrays.append(own[0][:2])
        return blocks

    def _charge_blocks(
        self,
        blocks: list[tuple[int, Array, Block]],
        places: Places,
        weights: Weights,
        sizes: Weights,
    ) -> None:
        new = [entry for entry in blocks if entry[2].address not in self._blocks]
        if not new:
            return
        owners, addresses, lengths, references = np.array(
            [(owner, *block[:3]) for owner, _, block in new], np.int64
        ).T
        _, firsts, groups, sightings = np.unique(addresses, True, True, True)
        shares = shared_weights(np.bincount(groups, weights[owners]), sightings, references[firsts])
        np.add.at(sizes, owners[firsts], lengths[firsts] * shares)
        self._blocks.update(addresses.tolist())
        for first, share in zip(firsts.tolist(), shares) if self.locate else ():
            owner, array, block = new[first]
            if self.locate and any(found := self.locate(array, block)):
                path, known = int(places.paths[owner]), self.totals.whereabouts
                known[path] = known.get(path, 0) + np.array(found) * share

    def _rest_of_chains(self, found: Edges, numbers: Words, is_link: Mask) -> Edges:
        """A wave for each link would take far longer than following a long chain directly."""
        objects, parts = self.heap.objects, []
        at = np.flatnonzero(is_link & (found.weights == 1))
        for place in at.tolist() if len(at) <= _MAX_CHAINS else ():
            name = self.heap.labels.text(int(found.labels[place]))[1:]
            kind, link = self.heap.catalogue.types[int(numbers[place])], int(found.targets[place])
            links: dict[int, None] = {}
            with contextlib.suppress(Unreadable):
                while name.isidentifier() and len(links) < _MAX_LINKS:
                    link = objects.attribute(link, name)
                    if link in links or objects.type_of(link) is not kind:
                        break
                    links[link] = None
            parts.append(edges(place, found.labels[place], list(links)))
        return joined(parts)


def _thin(hashes: Words, chosen: Words) -> tuple[Words, Weights, Words]:
    """A sample of each crowded path's objects, their weights, and how many it has in all."""
    order = chosen[hashes[chosen].argsort(kind="stable")]
    starts = np.flatnonzero(np.diff(hashes[order], prepend=0))
    counts = np.diff(starts, append=len(order))
    most = _PATH_OBJECTS
    while most > _MIN_ITEMS and np.minimum(counts, most).sum() > _WAVE_OBJECTS:
        most //= 2
    groups, places, weights = sample(counts, np.full(len(counts), most))
    return order[starts[groups] + places], weights, np.minimum(counts, most)[groups]
