"""Giving a source's languages the codes that were asked for, so that its `de-DE` is read as `de`."""

import logging

from hf_mlmt.data.readers.table import ReadOptions, Table, Unread
from hf_mlmt.settings.languages import base_language
from hf_mlmt.settings.pairs import ALL
from hf_mlmt.settings.varieties import closest_in_corpus, differs_only_in_region, has_usual_region

log = logging.getLogger(__name__)


def with_codes_asked_for(tables: list[Table], options: ReadOptions, source_name: str) -> list[Table]:
    """Return the tables of a source under the codes that were asked for, and log which codes were changed."""
    new_codes = _new_codes(tables, options)
    renamed_tables = []
    changes: dict[str, str] = {}
    for table in tables:
        renamed, table_changes = _renamed(table, new_codes, options)
        renamed_tables.append(renamed)
        changes |= table_changes
    if changes:
        listing = " and ".join(f"{old} is read as {new}" for old, new in changes.items())
        log.info(f"In {source_name}, {listing}.")
    return renamed_tables


def in_other_varieties(tables: list[Table], options: ReadOptions) -> list[Unread]:
    """Return the tables that serve no pair only because they have another variety of one of its languages."""
    unread = []
    for table in tables:
        if any(set(pair) <= {*table.languages, ALL} for pair in options.pairs):
            continue
        base_languages = {base_language(code) for code in table.languages} | {ALL}
        unasked = [code for code in table.languages if code not in options.asked_languages]
        for pair in options.pairs:
            wanted = {base_language(side) for side in pair}
            if wanted <= base_languages:
                varieties = " and ".join(code for code in unasked if base_language(code) in wanted)
                unread.append(Unread(table.name, f"has {varieties or 'another variety'}, and {pair} was asked for"))
                break
    return unread


def _new_codes(tables: list[Table], options: ReadOptions) -> dict[str, str]:
    """Map the codes of a whole source to those that they are read as."""
    asked = options.asked_languages - {ALL}
    present = {language for table in tables for language in table.languages}
    new_codes = {}
    if options.rules.drops_usual_regions:  # One file may say de, and the next de-DE.
        for code in sorted(present - asked):
            if has_usual_region(code) and base_language(code) in present | asked:
                new_codes[code] = base_language(code)
    find_closest = options.rules.closest_language or closest_in_corpus
    for language in sorted(asked):
        closest = find_closest(language, present)
        if closest and closest not in asked:
            new_codes[closest] = language
    return new_codes


def _renamed(table: Table, new_codes: dict[str, str], options: ReadOptions) -> tuple[Table, dict[str, str]]:
    """Return a table under its new codes, and the new code of each language that it had under another."""
    renamings = {}
    for code in table.languages:
        if code in new_codes and new_codes[code] not in table.languages:
            renamings[code] = new_codes[code]

    # A translation memory may have en-GB in some of its units, and en-US in the others.
    fallbacks: dict[str, list[str]] = {}
    if options.rules.falls_back_on_other_regions:
        asked = options.asked_languages - {ALL}
        unasked = [code for code in table.languages if code not in asked]
        for language in sorted(asked.difference(table.languages)):
            varieties = [code for code in unasked if differs_only_in_region(code, language)]
            if varieties and language not in renamings.values():
                renamings[varieties[0]] = language
            fallbacks[language] = [code for code in varieties if code not in renamings]

    if renamings:
        table = table.renamed(renamings)
    changes: dict[str, str] = {}
    for language, codes in fallbacks.items():
        if codes:
            table = table.with_fallbacks(language, codes)
            changes |= dict.fromkeys(codes, language)
    return table, changes | renamings
