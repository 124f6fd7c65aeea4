"""Acme: steps, variable requests, checkpoints and parameters, with no hints."""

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
# Where Acme's agents keep their parameters.
_PARAMETER_PATHS = {
    "learner_step": [("_state", "params")],
    "actor_step": [("_variable_client", "_params"), ("_variable_client", "_variables")],
}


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
        _note(event, owner, self, result)
        return result

    counted.distmem_event = event  # type: ignore[attr-defined]
    return counted


def _note(event: str, owner: str, caller: object, result: object) -> None:
    if event == "checkpoint" and result is False:  # It was not yet time to save.
        return
    # A subclass or a wrapper passes each call on, so each class is counted apart.
    place = told.place(told.CALLS, f"{event} {owner}")
    calls = int(told.numbers[place]) + 1
    told.numbers[place] = calls
    if not calls & (calls - 1) and f"parameters of {event}" not in told.facts:  # Ever less often.
        try:
            _find_parameters(event, caller, result)
        except Exception:
            return


def _find_parameters(event: str, caller: object, result: object) -> None:
    trees = [functools.reduce(_field, path, caller) for path in _PARAMETER_PATHS.get(event, ())]
    if event == "get_variables" and isinstance(result, (list, tuple, dict)):
        trees.append(result)
    for size in map(parameters.measure, trees):
        if size[0]:
            told.tell(**{f"parameters of {event}": size})
            return


def _field(owner: Any, name: str) -> Any:
    """An attribute, read without running a property."""
    if isinstance(owner, tuple):
        return dict(zip(getattr(type(owner), "_fields", ()), owner)).get(name)
    return getattr(owner, "__dict__", {}).get(name)
