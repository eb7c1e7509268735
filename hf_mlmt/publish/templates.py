"""Filling in the templates of model cards."""

from collections.abc import Iterable
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from hf_mlmt.settings.languages import language_name


def render_card(template: str, **values: object) -> str:
    """Return the text of a card, from the name of a template in `model_cards/` and the values that it uses."""
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters["languages"] = _with_names
    source = files("hf_mlmt.model_cards").joinpath(template).read_text("utf-8")
    return environment.from_string(source).render(values)


def _with_names(codes: Iterable[str]) -> str:
    return ", ".join(f"{language_name(code)} (`{code}`)" for code in codes)
