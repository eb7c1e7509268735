"""Parsing a gettext catalogue, for training and for translating it."""

from collections.abc import Callable, Sequence
from gettext import c2py

from babel.messages import Catalog
from babel.messages.pofile import PoFileError, read_po

from hf_mlmt.errors import UserError

PluralRule = Callable[[int], int]  # It takes a count, and returns the index of the form for it.


def parse_catalogue(lines: Sequence[str], name: str) -> tuple[Catalog, PluralRule]:
    """Return a catalogue and its rule for plural forms. Messages call the file `name`."""
    for number, line in enumerate(map(str.strip, lines), 1):
        # Babel would cut off the last character of such a line, and say nothing.
        if line.startswith(("msg", '"')) and not line.endswith('"'):
            raise UserError(f"{name}, line {number} does not end with the quotation mark that closes its text.")
    try:
        catalog = read_po(lines, abort_invalid=True)
        return catalog, c2py(catalog.plural_expr)
    except PoFileError as error:
        raise UserError(f"{name}, line {error.lineno + 1} is not valid in a gettext catalogue.") from None
    except (ValueError, LookupError) as error:
        raise UserError(f"Cannot read {name} as a gettext catalogue: {error}.") from None
