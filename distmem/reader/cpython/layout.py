"""Where each version keeps things. tools/layouts.py makes the table from the versions' headers."""

from __future__ import annotations

import functools
from pathlib import Path

import msgspec


class Layout(msgspec.Struct, frozen=True):
    """Offsets in bytes, named after the structure and then the field."""

    minor: int
    type: int
    dict_keys: int
    dict_values: int
    keys_entry_count: int
    keys_indices: int
    tuple_items: int
    set_table: int
    bytes_text: int
    str_state: int
    str_ascii_text: int
    str_wide_text: int
    str_kind_shift: int
    type_shared_keys: int
    function_code: int
    function_defaults: int
    function_closure: int
    code_name: int
    code_file: int
    code_first_line: int
    code_stack_size: int
    code_constants: int
    code_names: int
    code_lines: int
    code_variables: int
    code_instructions: int
    thread_frame: int
    frame_back: int
    frame_code: int
    frame_place: int
    frame_globals: int
    frame_locals: int
    frame_variables: int
    generator_frame: int
    opcode_roles: str
    opcode_caches: str
    cframe_frame: int = -1
    frame_object_data: int = 0
    generator_state: int = 0
    generator_finished: int = 0
    values_items: int = 0
    code_copies: int = 0  # Each thread of a free-threaded build runs its own copy of the bytecode.
    frame_copy: int = 0

    @property
    def is_free_threaded(self) -> bool:
        return self.type > 8

    @property
    def body(self) -> int:
        """The first field after the header, which in a container is its length."""
        return self.type + 8

    @property
    def managed_dict(self) -> int:
        return -8 if self.is_free_threaded else -24


@functools.cache
def known() -> dict[str, Layout]:
    """By version, such as `3.12` or `3.14t`."""
    table = Path(__file__).with_name("layouts.json").read_bytes()
    return msgspec.json.decode(table, type=dict[str, Layout])
