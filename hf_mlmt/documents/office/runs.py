"""Runs of text that each have one format, as Word and Excel have them."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from hf_mlmt.documents.editing.draft import Output, Write
from hf_mlmt.documents.editing.tags import Code, Item
from hf_mlmt.model.text.parts import Kind

_FORMAT = "format"

WriteRun = Callable[[str, str], str]  # It is given a run's properties and its text.


class Run(NamedTuple):
    """A text with the XML of its format. Runs that look the same have the same `look`."""

    text: str
    properties: str
    look: str


def as_items(content: Sequence[Run | Code], write_run: WriteRun) -> tuple[list[Item], Write]:
    """Return the items of a paragraph, and what writes them. Text in the most frequent format gets no tags."""
    lengths: Counter[str] = Counter()
    properties: dict[str, str] = {}
    for run in content:
        if isinstance(run, Run):
            lengths[run.look] += len(run.text)
            properties.setdefault(run.look, run.properties)
    usual = max(lengths, key=lengths.__getitem__, default="")

    items: list[Item] = []
    for look, group in groupby(content, key=lambda run: run.look if isinstance(run, Run) else usual):
        members = [run.text if isinstance(run, Run) else run for run in group]
        if look != usual:
            members = [Code(Kind.OPENING, (properties[look],), _FORMAT), *members, Code(Kind.CLOSING, (), _FORMAT)]
        items += members

    def write(translated: list[Item], output: Output) -> str:
        formats = [properties.get(usual, "")]
        texts = []
        for item in translated:
            if isinstance(item, str):
                texts.append(write_run(formats[-1], item))
            elif item.name != _FORMAT:
                texts.append(output.markup(item))
            elif item.kind == Kind.OPENING:
                formats.append(output.markup(item))
            else:
                formats.pop()
        return "".join(texts)

    return items, write
