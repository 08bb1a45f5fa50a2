"""Reading a workflow file as plain text values that remember their place.

No YAML constructor runs. So a file cannot run code, and a seed such as `no` or `007` stays a word.
"""

from pathlib import Path
from typing import Any, Self

import yaml

from ritz.storage.errors import InputError

LARGEST_FILE = 2**22
_MOST_VALUES = 10**6
_DEEPEST = 4
_STANDARD = "tag:yaml.org,2002:"
_TAGS = {"str", "int", "float", "bool", "null", "timestamp", "value", "merge", "seq", "map"}


class Key(str):
    """A key of the file. Messages about it start with its `place`."""

    place: str

    @classmethod
    def at(cls, text: str, place: str) -> Self:
        key = cls(text)
        key.place = place
        return key


def fault(key: str, message: str) -> InputError:
    return InputError(f"{key.place}: {message}" if isinstance(key, Key) else message)


def read_document(path: Path) -> Any:
    with open(path, "rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE:,} bytes; is it a workflow file?")
    try:
        root = yaml.compose(content, yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        problem = str(error).replace('in "<byte string>", ', "at ")
        raise InputError(f"{path} is not valid YAML in UTF-8 or UTF-16: {problem}") from None
    return None if root is None else _Reader(path).plain(root, 0)


class _Reader:
    def __init__(self, path: Path) -> None:
        self._path, self._values = path, 0

    def plain(self, node: yaml.Node, depth: int) -> Any:
        here, self._values = self._key(node), self._values + 1
        if node.tag.removeprefix(_STANDARD) not in _TAGS:
            raise fault(here, f"the tag {node.tag} is not allowed; a workflow holds only values")
        if depth > _DEEPEST or self._values > _MOST_VALUES:  # Aliases can loop or multiply.
            raise fault(here, "this is nested too deeply, or repeated too often")
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag == f"{_STANDARD}null" and node.value in "~" else node.value
        own: dict[Key, Any] = {}
        for name, value in node.value:
            key = self._key(name)
            if not isinstance(name, yaml.ScalarNode) or key in own:
                raise fault(key, f"the key `{key}` is repeated, or is not a name")
            own[key] = self.plain(value, depth + 1)
        merged = own.pop(Key("<<"), {})
        if not isinstance(merged, dict):
            raise fault(here, "`<<` takes one stage to copy from")
        return merged | own

    def _key(self, node: yaml.Node) -> Key:
        text = node.value if isinstance(node, yaml.ScalarNode) else ""
        return Key.at(text, f"{self._path}:{node.start_mark.line + 1}:{node.start_mark.column + 1}")
