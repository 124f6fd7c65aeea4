"""Reverb's tables, which live in C++: how full each is, and how many inserts it has had."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from distmem.reader.cpp import Classes
from distmem.reader.cpython.layout import Layout
from distmem.reader.memory import Memory, Unreadable, is_pointer
from distmem.reader.records import Table

SERVER = "libpybind.Server"
_SERVER_WORDS, _SERVICE_WORDS, _TABLE_WORDS = 8, 16, 64
_MAX_SLOT_WORDS = 1024
_INSERTS, _DELETES = 5, 7  # Words of a rate limiter, which starts with a pointer to its table.


class Fields(NamedTuple):
    """Addresses."""

    limiter: int
    capacity: int


def find_tables(classes: Classes, servers: list[int], layout: Layout) -> list[Table]:
    found: dict[int, Table] = {}
    for server in servers:
        with contextlib.suppress(Unreadable):
            for _, inner in classes.fields(server + layout.body, 1, "reverb"):
                for _, service in classes.fields(inner, _SERVER_WORDS, "ReverbService"):
                    found.update({table.address: table for table in _tables(classes, service)})
    return list(found.values())


def _tables(classes: Classes, service: int) -> list[Table]:
    """They are in a hash map, whose slots hold shared pointers."""
    memory, found = classes.memory, []
    for slots in filter(is_pointer, memory.words(service + 8, _SERVICE_WORDS)):
        words = memory.words(slots, _MAX_SLOT_WORDS)
        for table, count in zip(words, words[1:]):
            with contextlib.suppress(Unreadable):
                if is_pointer(table) and "6reverb5TableE" in classes.of(count):
                    found.append(Table(_locate(classes, table)[0], table))
    return found


def _locate(classes: Classes, table: int) -> tuple[str, Fields]:
    """The name comes just before the rate limiter, and the capacity a few numbers before that."""
    memory = classes.memory
    for offset, _ in classes.fields(table, _TABLE_WORDS, "RateLimiter"):
        name, limiter = table + offset - 16, memory.word(table + offset - 8)
        if memory.word(limiter) != table:
            continue
        text, length = memory.words(name - 24, 2)
        if is_pointer(text) and 0 < length < 1000 and len(memory.c_text(text, 1000)) == length:
            name -= 24  # The C++11 string, of four words.
        # Two bounds on queues come between. The first is at most 1,000.
        if 0 < memory.word(name - 24) <= 1000 and memory.word(name - 32) > 0:
            return memory.c_text(memory.word(name), 100), Fields(limiter, name - 32)
    raise Unreadable


def locate(classes: Classes, table: Table) -> Fields:
    return _locate(classes, table.address)[1]


def read(memory: Memory, table: Table, fields: Fields) -> tuple[int, int, int]:
    """Its items, its capacity and its inserts."""
    words, capacity = memory.words(fields.limiter, _DELETES + 1), memory.word(fields.capacity)
    items = words[_INSERTS] - words[_DELETES]
    if words[0] != table.address or not 0 <= items <= capacity + 1:
        raise Unreadable
    return min(items, capacity), capacity, words[_INSERTS]
