"""Printing what `mlmt data` finds in a corpus."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hf_mlmt.cli.printing import notice, say, table
from hf_mlmt.settings.languages import language_name

if TYPE_CHECKING:
    from hf_mlmt.data.inspection import Profile
    from hf_mlmt.data.inventory import Inventory
    from hf_mlmt.data.readers.table import Table

_HEADER_OF_FINDING = {"duplicates": "duplicates", "copies": "copies", "in_train": "in train"}


def inventory(contents: "Inventory") -> None:
    """Print every file and column, with what it was taken for or why it is not read."""
    say("Files and columns")
    for _, source_table in contents.tables:
        used_languages = {language for pair in contents.served(source_table) for language in pair}
        remark = "" if contents.is_read(source_table) else ", but not read, as it has none of the pairs asked for"
        say(f"    {source_table.name}: {source_table.split}{remark}")
        for language, origin in source_table.origins.items():
            say(f"        {origin}: {_describe_language(language, source_table, used_languages)}")
    if contents.unread:
        say("Not read")
        for part in contents.unread:
            say(f"    {part}.")
    say()


def _describe_language(language: str, source_table: "Table", used_languages: set[str]) -> str:
    """Return a language's code with any notes on it, as in `de (German; not asked for)`."""
    is_used = language in used_languages
    notes = []
    if language in source_table.doubtful and not is_used:
        notes.append("may be no language")
    elif language_name(language) != language:
        notes.append(language_name(language))
    if used_languages and not is_used:
        notes.append("not asked for")
    return f"{language} ({'; '.join(notes)})" if notes else language


def profiles(all_profiles: Sequence["Profile"], warnings: Sequence[str]) -> None:
    """Print what each pair and split holds, and then the warnings."""
    from hf_mlmt.data.split import describe_dropped

    rows = []
    for profile in all_profiles:
        part = profile.split
        lengths = [f"{median} ({longest})" for median, longest in zip(profile.medians, profile.longest, strict=True)]
        counts = [profile.findings[kind].count if kind in profile.findings else "" for kind in _HEADER_OF_FINDING]
        rows.append([part.pairs[0], part.name, len(part), describe_dropped(part.dropped()), *lengths, *counts])
    last_headers = ["source", "target", *_HEADER_OF_FINDING.values()]
    table(["pair", "split", "sentences", "dropped", *last_headers], rows, numbers=["sentences", *last_headers])
    say("The source and target columns give the median (and greatest) length in characters.")
    for warning in warnings:
        notice(f"Warning: {warning}")
