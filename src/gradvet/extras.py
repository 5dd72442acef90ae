"""Imports the libraries that only some features need."""

from importlib import import_module
from typing import Any


class MissingExtra(ImportError):
    """A feature needs a library of the `all` extra."""


def needed(module: str, feature: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{feature} needs {module.split('.')[0]}: install gradvet with its extra, gradvet[all]"
        ) from error
