"""Plugins by name, for threadline.yaml: the built-in ones, those that app.py registers, and installed ones."""

import re
from collections.abc import Callable
from typing import TypeVar

from threadline.errors import SetupError
from threadline.plugins.base import Plugin
from threadline.plugins.metrics import ModelMetrics
from threadline.plugins.permissions import Permissions
from threadline.plugins.reminders import Reminder

ENTRY_POINTS = "threadline.plugins"

Factory = Callable[..., Plugin]
F = TypeVar("F", bound=Factory)

_factories: dict[str, Factory] = {"permissions": Permissions, "reminder": Reminder, "model_metrics": ModelMetrics}


def register_plugin(name: str) -> Callable[[F], F]:
    """Decorates a `Plugin` class, or a function that returns a plugin. Its parameters are the options in YAML."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w.-]{0,63}", name):
        raise SetupError('A plugin needs a name of letters, digits and "_-.", as in @register_plugin("audit").')

    def register(factory: F) -> F:
        # The same one comes again when app.py is loaded again.
        if name in _factories and _home(_factories[name]) != _home(factory):
            raise SetupError(f"There is a plugin named {name!r} already. Choose another name.")
        _factories[name] = factory
        return factory

    return register


def plugin_names() -> list[str]:
    from importlib.metadata import entry_points

    return list(dict.fromkeys([*_factories, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def factory_of(name: str) -> Factory | None:
    """An installed plugin is imported only when it is asked for."""
    from importlib.metadata import entry_points

    if name in _factories:
        return _factories[name]
    return next((each.load() for each in entry_points(group=ENTRY_POINTS, name=name)), None)


def _home(factory: Factory) -> tuple[str | None, ...]:
    return getattr(factory, "__module__", None), getattr(factory, "__qualname__", None)
