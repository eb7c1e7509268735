"""Gettext catalogues and templates. Each empty translation is filled in, and its entry is marked as fuzzy."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

from babel.messages.plurals import get_plural
from babel.messages.pofile import escape, unescape

from hf_mlmt.data.readers.records.catalogues import parse_catalogue
from hf_mlmt.documents.document import Document, Reading
from hf_mlmt.documents.editing.decoding import decode
from hf_mlmt.documents.editing.draft import Draft, Output
from hf_mlmt.documents.strings.messages import Message, add_message, locale_of
from hf_mlmt.errors import UserError

_CHARSET = r'(?m)^"Content-Type: text/plain; charset=([\w-]+)'
_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_FIELD = re.compile(rf"(?m)^[ \t]*(msgctxt|msgid_plural|msgid|msgstr(?:\[\d+\])?)((?:\s*+{_STRING})++)")
_OBSOLETE_ENTRIES = re.compile(r"(?s)(?:.*\n#~[^\n]*)?")
_FLAGS = re.compile(r"(?m)^#,([^\r\n]*)")
_PREVIOUS_SOURCE = re.compile(r"(?m)^#\|")
_UNSET_PLURAL_FORMS = "nplurals=INTEGER; plural=EXPRESSION;"
_PERCENT_DIRECTIVE = re.compile(r"%(?:\(\w+\)|\d+\$)?[-+#0']*[\d*]*(?:\.[\d*]+)?[hlLqjzt]*[A-Za-z@%]|%")
_BRACE_DIRECTIVE = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]")
_PERCENT_FORMAT = re.compile(r"(?<!no-)\b(?:c|objc|python|php|javascript|perl|ruby|awk|lua)-format")
_BRACE_FORMAT = re.compile(r"(?<!no-)\b(?:python-brace|csharp)-format")
MAX_PLURAL_FORMS = 10


@dataclass
class _Entry:
    """An entry's fields by their keywords, and where its comments begin."""

    start: int
    fields: dict[str, re.Match[str]] = field(default_factory=dict)

    def text(self, keyword: str) -> str:
        strings = re.findall(_STRING, self.fields[keyword][2]) if keyword in self.fields else []
        return "".join(map(unescape, strings))

    @property
    def fields_start(self) -> int:
        return next(iter(self.fields.values())).start()

    @property
    def translations(self) -> list[re.Match[str]]:
        return [match for keyword, match in self.fields.items() if keyword.startswith("msgstr")]


def read(name: str, content: bytes, reading: Reading) -> Document:
    """Read a catalogue or a template."""
    decoded = decode(name, content, reading.encoding, _CHARSET)
    draft = Draft(name, decoded.text, reading)
    parse_catalogue(draft.text.replace(_UNSET_PLURAL_FORMS, "").split("\n"), name)
    entries = list(_entries(draft))
    has_plurals = any("msgid_plural" in entry.fields for entry in entries)
    header = next((entry for entry in entries if not entry.text("msgid") and "msgctxt" not in entry.fields), None)
    plural_forms = _complete_header(draft, header, has_plurals)
    counts_by_form = _counts_by_form(plural_forms, name) if has_plurals else []
    for entry in entries:
        if entry.text("msgid"):
            _translate_entry(draft, entry, counts_by_form)
    return draft.document(decoded)


def _entries(draft: Draft) -> Iterator[_Entry]:
    entry = _Entry(0)
    for match in _FIELD.finditer(draft.text):
        if match[1] in ("msgctxt", "msgid") and entry.translations:
            yield entry
            entry = _Entry(entry.translations[-1].end())
        if match[1] in entry.fields:
            raise UserError(f"{draft.place(entry.fields_start)} begins an entry that has no msgstr, or has it twice.")
        entry.fields[match[1]] = match
    if entry.fields and not entry.translations:
        raise UserError(f"{draft.place(entry.fields_start)} begins an entry that has no msgstr.")
    if entry.fields:
        yield entry


def _complete_header(draft: Draft, header: _Entry | None, has_plurals: bool) -> str:
    """Add the language and its plural forms to the header if it lacks them, and return the plural forms."""
    text = header.text("msgstr") if header else ""
    values = dict(re.findall(r"(?m)^([\w-]+):[ \t]*(.*)$", text))
    draft.reading.check_target(values.get("Language", ""), draft.name)
    target = (draft.reading.target_tag or "").replace("-", "_")
    missing = {}
    if target and not values.get("Language"):
        missing["Language"] = target
    if "Content-Type" not in values:
        missing["Content-Type"] = "text/plain; charset=UTF-8"
    plural_forms = values.get("Plural-Forms", _UNSET_PLURAL_FORMS)
    if not re.search(r"nplurals\s*=\s*\d", plural_forms):
        language = values.get("Language", "").replace("_", "-") or draft.reading.target
        plural_forms = get_plural(locale_of(language) or "en").plural_forms
        if has_plurals or "Plural-Forms" in values:
            missing["Plural-Forms"] = plural_forms
    if not missing:
        return plural_forms

    lines = [f"{key}: {value}\n" for key, value in (values | missing).items()]
    new_field = 'msgstr ""\n' + "\n".join(map(escape, lines))
    if header:
        draft.replace(*header.translations[0].span(), new_field)
    else:
        draft.replace(0, 0, f'msgid ""\n{new_field}\n\n')
    return plural_forms


def _counts_by_form(plural_forms: str, name: str) -> list[list[int]]:
    """Return the counts up to 200 that each plural form is for."""
    catalog, rule = parse_catalogue(['msgid ""', "msgstr " + escape(f"Plural-Forms: {plural_forms}\n")], name)
    if not 1 <= catalog.num_plurals <= MAX_PLURAL_FORMS:
        raise UserError(f"{name} declares {catalog.num_plurals} plural forms, which no language has.")
    try:
        return [[count for count in range(200) if rule(count) == form] for form in range(catalog.num_plurals)]
    except ZeroDivisionError:
        raise UserError(f"The plural forms of {name} divide by zero.") from None


def _translate_entry(draft: Draft, entry: _Entry, counts_by_form: list[list[int]]) -> None:
    sources = {"msgstr": entry.text("msgid")}
    if "msgid_plural" in entry.fields:
        sources = {f"msgstr[{form}]": _source_of_form(entry, counts) for form, counts in enumerate(counts_by_form)}
    missing = {keyword: source for keyword, source in sources.items() if not entry.text(keyword)}
    if not missing:
        return
    place = draft.place(entry.fields["msgid"].start())
    messages = {source: add_message(draft, [source], place) for source in dict.fromkeys(missing.values())}
    flags = _mark_as_fuzzy(draft, entry)

    def rewrite(output: Output) -> str:
        lines = []
        for keyword, source in sources.items():
            if keyword in missing:
                lines.append(_field(keyword, _translation(messages[source], source, flags, output)))
            else:
                lines.append(entry.fields[keyword][0])
        # A form that the header does not declare stays if it has a translation.
        lines += [match[0] for match in entry.translations if match[1] not in sources and entry.text(match[1])]
        return "\n".join(lines)

    draft.replace(entry.translations[0].start(), entry.translations[-1].end(), rewrite)


def _source_of_form(entry: _Entry, counts: list[int]) -> str:
    """Return the singular for the form of 1, unless that form is also for 21, and only the plural has the number."""
    singular = entry.text("msgid")
    plural = entry.text("msgid_plural")
    if 1 not in counts or 2 in counts:
        return plural
    lacks_number = len(re.findall("[%{]", singular)) < len(re.findall("[%{]", plural))
    return plural if lacks_number and max(counts) > 1 else singular


def _mark_as_fuzzy(draft: Draft, entry: _Entry) -> str:
    """Add the flag that asks for a review, and return the flags that the entry had."""
    end = entry.fields_start
    start = _OBSOLETE_ENTRIES.match(draft.text, entry.start, end).end()  # type: ignore[union-attr]
    lines = list(_FLAGS.finditer(draft.text, start, end))
    flags = "".join(line[1] for line in lines)
    if not lines:
        previous_source = _PREVIOUS_SOURCE.search(draft.text, start, end)
        position = previous_source.start() if previous_source else end
        draft.replace(position, position, "#, fuzzy\n")
    elif "fuzzy" not in flags:
        draft.replace(lines[-1].start(1), lines[-1].start(1), " fuzzy,")
    return flags


def _translation(message: Message, source: str, flags: str, output: Output) -> str:
    """Return a translation in which no sign is a directive of the entry's format, unless the source has it too."""
    text = message.written(output)
    if not message.has_changed(output) and len(message.pieces) == 1:
        return source
    for flag, directive in ((_PERCENT_FORMAT, _PERCENT_DIRECTIVE), (_BRACE_FORMAT, _BRACE_DIRECTIVE)):
        if flag.search(flags):
            known = {"%%", "{{", "}}", *directive.findall(source)}
            text = directive.sub(partial(_known_or_doubled, known), text)
    return text


def _known_or_doubled(known: set[str], directive: re.Match[str]) -> str:
    return directive[0] if directive[0] in known else re.sub(r"[%{}]", r"\g<0>\g<0>", directive[0])


def _field(keyword: str, text: str) -> str:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    return f"{keyword} " + "\n".join(map(escape, lines if len(lines) == 1 else ["", *lines]))
