"""Whose a file or a class is: the user's, Python's, or an extension's."""

from __future__ import annotations

import builtins
import os
import sys
import types
from typing import Any

from ..frameworks.base import module_of, mro_of, name_of, namespace_of

_TYPE = vars(type)
_HAS_GC = 1 << 14
_WORD_BYTES = tuple.__itemsize__
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
OWN_DIRECTORY = os.path.abspath(os.path.join(__file__, "..", "..", "..")) + os.sep


def is_users(path: object) -> bool:
    """Whether a source file is the user's own, and not a library's."""
    if type(path) is not str or path.startswith((_STANDARD_LIBRARY, OWN_DIRECTORY)):
        return False
    if path.startswith("<"):  # Frozen or generated, unless it was typed in.
        return path.startswith(("<string>", "<stdin>", "<ipython-", "<python-input"))
    return "site-packages" not in path and "dist-packages" not in path


def namespace(module: object) -> dict[str, Any]:
    """A module's variables, even where it is lazy and any attribute would load it."""
    if not issubclass(type(module), types.ModuleType):
        return {}
    return vars(types.ModuleType)["__dict__"].__get__(module) or {}


def is_users_class(kind: type) -> bool:
    module = module_of(kind)
    return module == "__main__" or is_users(namespace(sys.modules.get(module)).get("__file__"))


def has_foreign_fields(kind: type) -> bool:
    """Whether an extension keeps C data in its instances, as Pillow does in an image."""
    return any(_adds_c_fields(parent) and not _is_pythons(parent) for parent in mro_of(kind)[:-1])


def _adds_c_fields(kind: type) -> bool:
    members, size_of = namespace_of(kind), _TYPE["__basicsize__"].__get__
    declared = sum(name in members for name in ("__dict__", "__weakref__"))
    added = size_of(kind) - size_of(_TYPE["__base__"].__get__(kind))
    return "__slots__" not in members and added > declared * _WORD_BYTES


def _is_pythons(kind: type) -> bool:
    module = module_of(kind) or _TYPE["__module__"].__get__(kind)
    if type(module) is not str:
        return False
    if module == "builtins":  # Also what a C type gets that names no module.
        return bool(_TYPE["__flags__"].__get__(kind) & _HAS_GC) or name_of(kind) in vars(builtins)
    file = namespace(sys.modules.get(module)).get("__file__")
    is_standard = (
        type(file) is str and file.startswith(_STANDARD_LIBRARY) and "-packages" not in file
    )
    return is_standard or module in sys.builtin_module_names
