"""What a type says about its instances: their kind, their size and their fields."""

from __future__ import annotations

import dataclasses
import enum
import struct

from distmem.reader.cpython.layout import Layout
from distmem.reader.memory import Memory, Unreadable, is_pointer

INLINE_VALUES, MANAGED_DICT, HEAP_TYPE, HAS_GC = 1 << 2, 1 << 4, 1 << 9, 1 << 14
IS_METATYPE = 1 << 31
FLAGS, NAMESPACE = 152, 248  # Of a type, after its header.
_TYPE = struct.Struct("<8x4q112xq32xq24xq8xq24xq16xq")
_MEMBER = struct.Struct("<qi4xq16x")
_OBJECT_MEMBERS = (6, 16)  # T_OBJECT and T_OBJECT_EX.
_MAX_MEMBERS, _MAX_BASES, _MAX_LOOSE_BYTES = 256, 64, 512


class Kind(enum.IntEnum):
    OTHER = enum.auto()
    LEAF = enum.auto()  # Refers to nothing that is worth following.
    STR = enum.auto()
    INT = enum.auto()
    BYTEARRAY = enum.auto()
    ARRAY = enum.auto()
    DICT = enum.auto()
    LIST = enum.auto()
    TUPLE = enum.auto()
    SET = enum.auto()
    DEQUE = enum.auto()
    SIMPLE_QUEUE = enum.auto()
    CACHE = enum.auto()
    FUNCTION = enum.auto()
    GENERATOR = enum.auto()
    FRAME = enum.auto()
    CLASS = enum.auto()
    MODULE = enum.auto()


_LEAVES = """bytes float complex code range NoneType builtin_function_or_method method_descriptor
    wrapper_descriptor getset_descriptor member_descriptor classmethod_descriptor re.Pattern
    weakref weakproxy weakcallableproxy weakref.ReferenceType weakref.ProxyType
    weakref.CallableProxyType numpy.generic numpy.dtype numpy.ufunc"""
_KINDS = {
    **dict.fromkeys(_LEAVES.split(), Kind.LEAF),
    **dict.fromkeys(("generator", "coroutine", "async_generator"), Kind.GENERATOR),
    **dict.fromkeys(("set", "frozenset"), Kind.SET),
    **dict.fromkeys(("dict", "frozendict"), Kind.DICT),
    "str": Kind.STR,
    "int": Kind.INT,
    "bytearray": Kind.BYTEARRAY,
    "array.array": Kind.ARRAY,
    "list": Kind.LIST,
    "tuple": Kind.TUPLE,
    "collections.deque": Kind.DEQUE,
    "_queue.SimpleQueue": Kind.SIMPLE_QUEUE,
    "functools._lru_cache_wrapper": Kind.CACHE,
    "function": Kind.FUNCTION,
    "frame": Kind.FRAME,
    "type": Kind.CLASS,
    "module": Kind.MODULE,
}
_CACHE_ENTRY = "functools._lru_list_elem"  # It holds objects, yet hides from the collector.


@dataclasses.dataclass(frozen=True, eq=False)
class Type:
    lineage: tuple[int, ...]  # Its address, and then its bases'.
    names: tuple[str, ...]  # Its own as C has it, such as `numpy.ndarray`, and then its bases'.
    kind: Kind
    flags: int
    basic_bytes: int
    item_bytes: int
    dict_offset: int
    fields: tuple[tuple[str, int], ...]  # Words that may refer to objects, named or not.
    is_foreign: bool  # An extension keeps C data in its instances, as Pillow does in an image.

    @property
    def address(self) -> int:
        return self.lineage[0]

    @property
    def name(self) -> str:
        return self.names[0].rpartition(".")[2]

    @property
    def has_attributes(self) -> bool:
        return self.dict_offset > 0 or bool(self.flags & MANAGED_DICT)

    @property
    def is_instance(self) -> bool:
        """Of a class that was written in Python."""
        is_written = self.flags & HEAP_TYPE and "." not in self.names[0]
        return bool(is_written and self.kind not in (Kind.CLASS, Kind.MODULE))


_NO_TYPE = Type((), (), Kind.OTHER, 0, 0, 0, 0, (), False)


class Types:
    def __init__(self, memory: Memory, layout: Layout, interpreter_path: str) -> None:
        self._memory, self._layout, self._interpreter_path = memory, layout, interpreter_path
        self._known: dict[int, Type] = {}

    def forget(self) -> None:
        """A class can be freed, and another take its place."""
        self._known = {a: t for a, t in self._known.items() if not t.flags & HEAP_TYPE}

    def at(self, address: int, bases: int = _MAX_BASES) -> Type:
        if address not in self._known:
            self._known[address] = self._read(address, bases)
        return self._known[address]

    def _read(self, address: int, bases: int) -> Type:
        memory, body = self._memory, self._layout.body
        if not is_pointer(address) or not bases:
            raise Unreadable
        meta = memory.word(address + self._layout.type)
        if not is_pointer(meta) or not memory.word(meta + body + FLAGS) & IS_METATYPE:
            raise Unreadable
        text, size, item, free, flags, weak, members, base, dict_offset, new = _TYPE.unpack(
            memory.read(address + body, _TYPE.size)
        )
        name = memory.c_text(text, 120)
        if not (0 <= size < 2**20 and 0 <= item < 2**10 and abs(dict_offset) <= size + 32):
            raise Unreadable
        if not base and name not in ("object", _CACHE_ENTRY):  # 3.9 never readies the latter.
            raise Unreadable
        parent = self.at(base, bases - 1) if base else _NO_TYPE
        is_written = flags & HEAP_TYPE and "." not in name
        kind = parent.kind if is_written else _KINDS.get(name, parent.kind)
        start = max(parent.basic_bytes, body)
        named = {o: n for n, o in self._members(members) if start <= o < size or item}
        loose = sorted({*range(start, size - 7, 8)} - {*named, weak, dict_offset})
        is_foreign = parent.is_foreign or (
            bool(loose)
            and kind != Kind.LEAF
            and any(map(self._is_extensions, (free, new, address * (not flags & HEAP_TYPE))))
        )
        fields = [(n, o) for o, n in named.items() if o != dict_offset and not item]
        if name == _CACHE_ENTRY:
            fields = [("", offset) for offset in loose[-2:]]
        elif kind == Kind.OTHER and flags & HAS_GC:
            # A C type need not start with its base's fields: BytesIO does not.
            taken = {*named, weak, dict_offset, *(offset for _, offset in parent.fields)}
            own = range(start if is_written else body, min(size - 7, _MAX_LOOSE_BYTES), 8)
            fields += [("", offset) for offset in own if offset not in taken]
        if kind in (Kind.LEAF, Kind.FUNCTION, Kind.GENERATOR, Kind.FRAME, Kind.CLASS):
            fields = []
        names, inherited = (name, *parent.names), (*parent.fields, *fields)
        return Type(
            (address, *parent.lineage),
            names,
            kind,
            flags,
            size,
            item,
            dict_offset,
            inherited,
            is_foreign,
        )

    def _members(self, table: int) -> list[tuple[str, int]]:
        found = []
        for place in range(_MAX_MEMBERS if table else 0):
            entry = self._memory.read(table + place * _MEMBER.size, _MEMBER.size)
            text, kind, offset = _MEMBER.unpack(entry)
            if not text:
                break
            if kind in _OBJECT_MEMBERS and 0 < offset < 2**20 and not offset % 8:
                name = self._memory.c_text(text, 80)
                found.append((name if name.isidentifier() and name[-2:] != "__" else "", offset))
        return found

    def _is_extensions(self, address: int) -> bool:
        library = self._memory.library_at(address) if address else None
        path = library.path if library else self._interpreter_path
        return path != self._interpreter_path and "/lib-dynload/" not in path
