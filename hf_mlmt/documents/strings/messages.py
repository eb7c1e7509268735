"""A program's message, which may have placeholders, tags, and the plural and select forms of ICU's MessageFormat."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from babel import Locale, UnknownLocaleError

from hf_mlmt.documents.editing.draft import Draft, Output, Passage
from hf_mlmt.documents.editing.tags import Item
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Place

MAX_FORMS = 200  # A message may have this many combinations of its plural and select forms.
_COUNT = "{#}"
_CATEGORIES = ("zero", "one", "two", "few", "many", "other")
_TOKEN = re.compile(
    r"(?P<choice>\{\s*(?P<variable>\w+)\s*,\s*(?P<type>plural|selectordinal|select)\s*,(?:\s*offset:\s*\d+)?)"
    r"|'[{}#][^']*'|\{\{\w+\}\}(?!\})|[{}#]|[^{}#']+|'"
)
_KEY = re.compile(r"\s*=?[\w.-]+\s*")
_PLACEHOLDER_OR_SIGN = re.compile(r"'[{}#][^']*'|\{\{[^{}]*\}\}|\{[^{}]*\}|[{}]")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>?")
# A value such as `btn_save`, `app.title` or `darkMode` is for the program.
_IDENTIFIER = re.compile(r"(?=.*(?:_|\w\.\w\w|^[a-z]+[A-Z]))[A-Za-z0-9_./:#-]+")


@dataclass(frozen=True)
class _Choice:
    """A plural or a select. Its head is as in `{count, plural,`."""

    head: str
    variable: str
    type: str
    forms: dict[str, list["_Node"]]


@dataclass(frozen=True)
class _Count:
    """The sign `#`, which stands for the number of the plural that it is in."""

    variable: str


_Node = Item | _Choice | _Count


@dataclass(frozen=True)
class Message:
    """A message as a row of passages, and of the syntax that stands between them."""

    pieces: list[str | Passage]

    @property
    def has_segments(self) -> bool:
        return any(isinstance(piece, Passage) and piece.segment_index is not None for piece in self.pieces)

    def has_changed(self, output: Output) -> bool:
        return any(isinstance(piece, Passage) and output.has_changed(piece) for piece in self.pieces)

    def written(self, output: Output, escape: Callable[[str], str] = str) -> str:
        """Return the translated message. `escape` is applied to all but its codes."""
        texts = []
        for piece in self.pieces:
            if isinstance(piece, str):
                texts.append(escape(piece))
                continue
            for item in output.items(piece):
                if isinstance(item, str):
                    texts.append(escape(_without_new_syntax(item, piece.tagged.text, len(self.pieces) > 1)))
                else:
                    texts.append(output.markup(item))
        return "".join(texts)


def is_identifier(value: str) -> bool:
    """Return whether a value is a name for the program, and no text for people."""
    return bool(_IDENTIFIER.fullmatch(value))


def add_message(draft: Draft, items: Sequence[Item], place: Place) -> Message:
    """Add the segments of a message. Each of its forms becomes a whole sentence, with the words around the choice."""
    tokens = [token for item in items for token in (_TOKEN.finditer(item) if isinstance(item, str) else [item])]
    if not any(isinstance(token, re.Match) and token["choice"] for token in tokens):
        return Message([draft.passage(items, place)])
    try:
        nodes = _parse(iter(tokens), counted=None, is_form=False)
    except (ValueError, StopIteration, RecursionError):
        raise UserError(f"{place} has a plural or a select whose braces or forms are not valid.") from None
    if _count_forms(nodes) > MAX_FORMS:
        raise UserError(f"{place} has more than {MAX_FORMS} combinations of plural and select forms.")
    return Message(list(_pieces(draft, nodes, place, counted=None)))


def _parse(tokens: Iterator[re.Match[str] | Item], counted: str | None, is_form: bool) -> list[_Node]:
    """Parse up to the brace that ends a form, or else to the end. `counted` is the variable of the nearest plural."""
    nodes: list[_Node] = []
    depth = 0
    for token in tokens:
        if not isinstance(token, re.Match):
            nodes.append(token)
        elif token["choice"]:
            nodes.append(_parse_choice(token, tokens, counted))
        elif token[0] == "}" and depth == 0 and is_form:
            return nodes
        elif token[0] == "#" and depth == 0 and counted:
            nodes.append(_Count(counted))
        else:
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            nodes.append(token[0])
    if is_form:
        raise ValueError("A form is not closed.")
    return nodes


def _parse_choice(head: re.Match[str], tokens: Iterator[re.Match[str] | Item], counted: str | None) -> _Choice:
    if head["type"] != "select":
        counted = head["variable"]
    forms: dict[str, list[_Node]] = {}
    key = ""
    while True:
        token = next(tokens)
        text = token[0] if isinstance(token, re.Match) else ""
        if text == "}" and forms and not key.strip():
            return _Choice(head[0], head["variable"], head["type"], forms)
        if not text.startswith("{"):
            key += text
            continue
        if not _KEY.fullmatch(key):
            raise ValueError("A form has no key.")
        # A form such as `{{name}}` is one token.
        forms[key.strip()] = _parse(tokens, counted, is_form=True) if text == "{" else [text[1:-1]]
        key = ""


def _count_forms(nodes: list[_Node]) -> int:
    total = 1
    for node in nodes:
        if isinstance(node, _Choice):
            total *= sum(map(_count_forms, node.forms.values()))
    return total


def _pieces(draft: Draft, nodes: list[_Node], place: Place, counted: str | None) -> Iterator[str | Passage]:
    """Yield a message with its first choice around all of it, and so on within each form."""
    for index, choice in enumerate(nodes):
        if not isinstance(choice, _Choice):
            continue
        yield choice.head
        for key, form in _forms_in_target(choice, draft.reading.target).items():
            yield f" {key} {{"
            whole = [*nodes[:index], *form, *nodes[index + 1 :]]
            yield from _pieces(draft, whole, place, counted if choice.type == "select" else choice.variable)
            yield "}"
        yield "}"
        return
    items: list[Item] = []
    for node in nodes:
        if isinstance(node, _Count):
            # In braces, the sign is a placeholder, which the model does not get.
            items.append(_COUNT if node.variable == counted else f"{{{node.variable}, number}}")
        elif not isinstance(node, _Choice):
            items.append(node)
    yield draft.passage(items, place)


def _forms_in_target(choice: _Choice, target: str | None) -> dict[str, list[_Node]]:
    """Return a choice's forms. Those that only the target language has are translations of the form `other`."""
    locale = locale_of(target)
    if choice.type != "plural" or "other" not in choice.forms or locale is None:
        return choice.forms
    forms = {key: form for key, form in choice.forms.items() if key != "other"}
    for category in _CATEGORIES:
        if category in locale.plural_form.tags or category == "other":
            forms.setdefault(category, choice.forms["other"])
    return forms


def locale_of(language: str | None) -> Locale | None:
    """Return what the Unicode CLDR has for a language, if it has it."""
    try:
        return Locale.parse((language or "").partition("-")[0])
    except (UnknownLocaleError, ValueError):
        return None


def _without_new_syntax(text: str, source: str, is_form: bool) -> str:
    """Make text of what the program would take for syntax, unless the source has it too."""
    if "</" in source:
        text = _TAG.sub(lambda tag: tag[0] if tag[0] in source else tag[0].replace("<", "&lt;"), text)
    if "{" in source and "'{" not in source:  # To ICU, the apostrophe in `l'{name}` would begin a quotation.
        text = text.replace("'{", "’{")
    if not is_form:
        return text
    text = _PLACEHOLDER_OR_SIGN.sub(lambda match: _as_placeholder_or_text(match[0], source), text)
    if _COUNT in source:
        text = re.sub(r"(?<![{'])#", "\uff03", text).replace(_COUNT, "#")
    return re.sub(r"(?<!')'\Z", "’", text) if not source.endswith("'") else text


def _as_placeholder_or_text(typed: str, source: str) -> str:
    if len(typed) > 1 and typed in source:
        return typed
    return typed.translate(str.maketrans("{}", "()"))
