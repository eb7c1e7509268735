"""Parsing the YAML of recipes and plans, within limits on its size and its depth."""

import re
from pathlib import Path
from typing import Any

import yaml

from hf_mlmt.errors import UserError

MAX_SIZE = 200_000  # in characters, also once aliases are expanded
MAX_DEPTH = 50
_BOOLEAN_TAG = "tag:yaml.org,2002:bool"
_BOOLEAN = re.compile("(?i)^(true|false)$")


class _Loader(yaml.SafeLoader):
    """YAML in which only `true` and `false` are booleans, since `no` is Norwegian, and no key comes twice."""

    yaml_implicit_resolvers = {
        first: [(tag, _BOOLEAN if tag == _BOOLEAN_TAG else pattern) for tag, pattern in resolvers]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested more than {MAX_DEPTH} deep", problem_mark=self.get_mark())
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def compose_mapping_node(self, anchor: str | None) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return node

    def construct_document(self, node: yaml.Node) -> object:
        pending = [(node, 0)]
        size = 0
        while pending:
            current, depth = pending.pop()
            size += len(current.value)
            if size > MAX_SIZE or depth > MAX_DEPTH:
                raise yaml.YAMLError(f"its aliases expand to more than {MAX_SIZE:,} characters or {MAX_DEPTH} levels")
            if isinstance(current, yaml.MappingNode):
                pending += [(part, depth + 1) for entry in current.value for part in entry]
            elif isinstance(current, yaml.SequenceNode):
                pending += [(part, depth + 1) for part in current.value]
        return super().construct_document(node)


def parse_yaml(text: str | bytes, place: str) -> Any:
    """Return the value of a YAML text. `place` names the text in an error."""
    if len(text) > MAX_SIZE:
        raise UserError(f"{place} is longer than {MAX_SIZE:,} characters, which is too long for a recipe.")
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        raise UserError(f"{place}{line} is not valid YAML: {getattr(error, 'problem', None) or error}.") from None


def read_yaml(file: Path) -> Any:
    """Return the value of a YAML file, of which no more is read than the limit allows."""
    with file.open("rb") as stream:
        return parse_yaml(stream.read(MAX_SIZE + 1), str(file))
