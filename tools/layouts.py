"""Prints one CPython's entry for distmem/reader/cpython/layouts.json, from its own headers.

python3.14 tools/layouts.py          # Needs a C compiler.
python3.14 tools/layouts.py --save
python3.15 tools/layouts.py --save --free_threaded   # For that build, from these headers.
"""

from __future__ import annotations

import dis
import json
import opcode
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

TABLE = Path(__file__).parents[1] / "distmem/reader/cpython/layouts.json"
_IS_FREE_THREADED = "--free_threaded" in sys.argv or bool(
    sysconfig.get_config_var("Py_GIL_DISABLED")
)
# The letters are those that distmem/reader/cpython/bytecode.py reads.
_ROLES = {
    "LOAD_(NAME|GLOBAL)": "g",
    "STORE_(NAME|GLOBAL)": "G",
    "LOAD_(ATTR|METHOD)": "a",
    "STORE_ATTR": "A",
    "LOAD_FAST(_CHECK|_BORROW)?": "v",
    "STORE_FAST": "V",
    "LOAD_DEREF": "d",
    "STORE_DEREF": "D",
    "LOAD_FAST(_BORROW)?_LOAD_FAST(_BORROW)?": "p",
    "STORE_FAST_LOAD_FAST": "P",
    "LOAD_CONST": "c",
    "STORE_(SUBSCR|SLICE)": "s",
    "CALL(_FUNCTION|_METHOD)?(_KW|_EX)?": "f",
    "EXTENDED_ARG": "x",
}


def offsets() -> dict[str, Any]:
    include = sysconfig.get_path("include")
    with tempfile.TemporaryDirectory() as home:
        source, program = Path(__file__).with_suffix(".c"), f"{home}/layouts"
        headers = [f"-I{include}{part}" for part in ("", "/internal", "/internal/mimalloc")]
        subprocess.run(
            [
                "cc",
                "-w",
                *headers,
                *["-DPy_GIL_DISABLED=1"] * _IS_FREE_THREADED,
                source,
                "-o",
                program,
            ],
            check=True,
        )
        return json.loads(subprocess.check_output([program]))


def instructions() -> dict[str, str]:
    """For each opcode, specialised ones too: what it does, and the cache entries that follow it."""
    roles, caches = ["."] * 256, ["0"] * 256
    sizes = getattr(opcode, "_inline_cache_entries", {})
    for name, number in getattr(dis, "_all_opmap", opcode.opmap).items():
        plain = getattr(dis, "deoptmap", {}).get(name, name).removeprefix("INSTRUMENTED_")
        if number < 256 and plain in opcode.opmap:
            roles[number] = next((r for p, r in _ROLES.items() if re.fullmatch(p, plain)), ".")
            size = sizes[opcode.opmap[plain]] if isinstance(sizes, list) else sizes.get(plain, 0)
            caches[number] = f"{size:x}"
    return {"opcode_roles": "".join(roles), "opcode_caches": "".join(caches)}


if __name__ == "__main__":
    version = f"3.{sys.version_info[1]}" + "t" * _IS_FREE_THREADED
    entry = {version: {**offsets(), **instructions()}}
    if "--save" in sys.argv:
        table = {**(json.loads(TABLE.read_text()) if TABLE.exists() else {}), **entry}
        rows = [f"{json.dumps(name)}: {json.dumps(layout)}" for name, layout in table.items()]
        TABLE.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    else:
        print(json.dumps(entry))
