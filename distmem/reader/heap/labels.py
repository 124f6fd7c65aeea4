"""The name of a reference, as one number. Text is read only for the few paths that are reported.

A positive label is the address of a str or of a closure's code, plus the way that it is used.
"""

from __future__ import annotations

from distmem.reader import records
from distmem.reader.cpython.bytecode import Code
from distmem.reader.cpython.objects import Objects
from distmem.reader.memory import HIGHEST, Unreadable
from distmem.reader.pages import Words

ITEM, UNNAMED = -1, -2
PART, NAMESPACE = -3, -4  # The target belongs to its owner's own path; the latter is its __dict__.
KEY, ATTRIBUTE, CLOSURE = range(3)
CLOSURE_PREFIX = ".<closure>."


def of_closure(codes: Words, places_from_end: Words) -> Words:
    return (codes & HIGHEST - 8) + places_from_end * HIGHEST + CLOSURE


class Labels:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._texts = {ITEM: records.ITEM, UNNAMED: "", PART: "", NAMESPACE: ""}
        self._numbers = {records.ITEM: ITEM, "": UNNAMED}

    def of(self, text: str) -> int:
        if text not in self._numbers:
            self._numbers[text] = number = -1 - len(self._texts)
            self._texts[number] = text
        return self._numbers[text]

    def text(self, label: int) -> str:
        if label < 0:
            return self._texts[label]
        use, address = label & 7, label & HIGHEST - 8
        try:
            if use == CLOSURE:
                name = "".join(Code(self._objects, address).variables[-(label // HIGHEST) :][:1])
            else:
                name = self._objects.literal(address) if use == KEY else self._objects.text(address)
        except Unreadable:
            name = ""
        if not name.isidentifier():
            return records.ITEM
        return (f"[{name!r}]", f".{name}", CLOSURE_PREFIX + name)[use]
