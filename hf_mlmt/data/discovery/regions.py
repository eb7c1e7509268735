"""Reading a source's `de-DE` as the `de` that was asked for."""

import logging

from hf_mlmt.data.readers.table import ReadOptions, Table, Unread
from hf_mlmt.settings.pairs import ALL
from hf_mlmt.settings.varieties import closest_in_corpus, differs_only_in_region, has_usual_region

log = logging.getLogger(__name__)


def with_codes_asked_for(tables: list[Table], options: ReadOptions, source: str) -> tuple[list[Table], list[Unread]]:
    """Return the tables, renamed; and those that are left out only because they have another variety of a language."""
    asked = {language for pair in options.pairs for language in pair} - {ALL}
    present = {language for table in tables for language in table.languages}
    closest = options.rules.closest_language or closest_in_corpus
    names = {code: name for name in sorted(asked) if (code := closest(name, present)) and code not in asked}
    if options.rules.drops_usual_regions:  # one file may say de, and the next de-DE
        bare = {code: code.partition("-")[0] for code in sorted(present - asked) if has_usual_region(code)}
        names = {code: name for code, name in bare.items() if name in present | asked} | names
    renamed: list[Table] = []
    used: dict[str, str] = {}
    for table in tables:
        own = {code: names[code] for code in table.languages if code in names and names[code] not in table.languages}
        fallbacks = {}
        for name in sorted(asked - set(table.languages)) if options.rules.falls_back_on_other_regions else ():
            # A translation memory may have en-GB in some of its units, and en-US in the others.
            varieties = [code for code in table.languages if code not in asked and differs_only_in_region(code, name)]
            if varieties and name not in own.values():
                own[varieties[0]] = name
            fallbacks[name] = [code for code in varieties if code not in own]
        table = table.renamed(own) if own else table
        for name, others in fallbacks.items():
            table = table.with_fallbacks(name, others) if others else table
            used |= dict.fromkeys(others, name)
        renamed.append(table)
        used |= own
    if used:
        log.info(f"In {source}, " + " and ".join(f"{code} is read as {name}" for code, name in used.items()) + ".")
    return renamed, [unread for table in renamed if (unread := _other_variety(table, options, asked))]


def _other_variety(table: Table, options: ReadOptions, asked: set[str]) -> Unread | None:
    languages = {code.partition("-")[0] for code in table.languages} | {ALL}
    if any(set(pair) <= {*table.languages, ALL} for pair in options.pairs):
        return None
    for pair in options.pairs:
        if {side.partition("-")[0] for side in pair} <= languages:
            others = [code for code in table.languages if code not in asked and code.partition("-")[0] in str(pair)]
            return Unread(table.name, f"has {' and '.join(others) or 'another variety'}, and {pair} was asked for")
    return None
