"""Recognise the objects of libraries that are slow to import, or not installed."""

import sys


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` without the import: a module that is not loaded has made no instances."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
