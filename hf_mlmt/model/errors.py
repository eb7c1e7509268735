"""Errors that are the user's to fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The command line prints the message and exits with 2."""


def unknown(kind: str, name: object, choices: Iterable[str], where: str = "", also: Iterable[str] = ()) -> UserError:
    """Return the error for a name that is not among the choices, with the nearest of them or of `also`."""
    choices = list(choices)
    nearest = get_close_matches(str(name), [*choices, *also], n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    place = f" {where}" if where else ""
    return UserError(f"Unknown {kind} '{name}'{place}.{hint} The choices are: {', '.join(choices) or 'none'}.")
