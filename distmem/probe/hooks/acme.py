"""Acme: steps, variable requests and checkpoints, with no hints."""

from __future__ import annotations

import functools
import sys

from .. import parameters, told

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Module, base class, method, event.
_HOOKS = (
    ("acme.core", "Learner", "step", "learner_step"),
    ("acme.core", "Actor", "select_action", "actor_step"),
    ("acme.core", "VariableSource", "get_variables", "get_variables"),
    ("acme.jax.variable_utils", "VariableClient", "_callback", "get_variables"),
    ("acme.tf.variable_utils", "VariableClient", "_copy", "get_variables"),
    ("acme.tf.savers", "Checkpointer", "save", "checkpoint"),
)


def install(module: str) -> None:
    for name, base, method, event in _HOOKS:
        if name == module and (root := getattr(sys.modules[name], base, None)):
            _hook_family(root, method, event)
            _hook_later_subclasses(root, method, event)


def _hook_family(kind: type, method: str, event: str) -> None:
    function = vars(kind).get(method)
    if type(function) is type(install) and not hasattr(function, "distmem_event"):
        setattr(kind, method, _counted(function, event, kind.__qualname__))
    subclasses: list[type] = type.__subclasses__(kind)
    for subclass in subclasses:
        _hook_family(subclass, method, event)


def _hook_later_subclasses(root: Any, method: str, event: str) -> None:
    def on_subclass(kind: Any, /, **options: Any) -> None:
        super(root, kind).__init_subclass__(**options)
        _hook_family(kind, method, event)

    if "__init_subclass__" not in vars(root):
        root.__init_subclass__ = classmethod(on_subclass)


def _counted(method: Callable[..., Any], event: str, owner: str) -> Callable[..., Any]:
    @functools.wraps(method)
    def counted(self: object, *args: Any, **kwargs: Any) -> Any:
        result = method(self, *args, **kwargs)
        _note(event, owner, result)
        return result

    counted.distmem_event = event  # type: ignore[attr-defined]
    return counted


def _note(event: str, owner: str, result: object) -> None:
    if event == "checkpoint" and result is False:  # It was not yet time to save.
        return
    # A subclass or a wrapper passes each call on, so each class is counted apart.
    place = told.place(told.CALLS, f"{event} {owner}")
    calls = int(told.numbers[place]) + 1
    told.numbers[place] = calls
    # The parameters of a source that names them in its own way. Tried ever less often.
    if isinstance(result, (list, tuple, dict)) and event == "get_variables" and _is_due(calls):
        try:
            if (size := parameters.measure(result))[0]:
                told.tell(**{"parameters of get_variables": size})
        except Exception:
            return


def _is_due(calls: int) -> bool:
    return not calls & (calls - 1) and "parameters of get_variables" not in told.facts
