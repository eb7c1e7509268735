"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, CallbackParam, Option

from hf_mlmt.errors import UserError
from hf_mlmt.settings import recipe
from hf_mlmt.settings.loading import find_recipe, load_recipe
from hf_mlmt.settings.ranges import check_range

_DATA_HELP = (
    "phrasebook, ted, a Hub dataset id, a folder, an archive, a file, or an entry that spells a source out, as in "
    "'{files: {en: a.src, de: a.trg}, split: train}'. May be repeated."
)
_PAIRS_HELP = "source:target, separated by commas, with `all` as a wildcard: gl:en,en:all."


def in_range(parameter: CallbackParam, value: float | None) -> float | None:
    """Check a numeric option against its range."""
    check_range(parameter.opts[0], value)
    return value


Model = Annotated[str, Argument(metavar="MODEL", help="A folder or a Hub id.")]
Data = Annotated[list[str] | None, Option("--data", help=_DATA_HELP, show_default=False)]
Pairs = Annotated[str | None, Option("--pairs", help=_PAIRS_HELP, show_default=False)]
DataConfig = Annotated[str | None, Option("--config", metavar="FILE", help="A recipe to take the data settings from.")]
Out = Annotated[Path, Option("--out", help="The folder to write.")]
Split = Annotated[str, Option("--split", help="train, dev or test.")]
Beams = Annotated[int, Option("--beams", callback=in_range, help="1 is greedy decoding.")]
Prefix = Annotated[
    str | None,
    Option(
        "--prefix", help="For a pretrained model: text before each source, as in 'translate English to {language}: '."
    ),
]
Settings = Annotated[
    list[str] | None,
    Argument(metavar="[KEY=VALUE]...", help="Settings, as in training.minutes=20.", show_default=False),
]
DataSettings = Annotated[
    list[str] | None,
    Argument(
        metavar="[data.KEY=VALUE]...", help="How to read the data, as in data.detokenize=false.", show_default=False
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def data_settings(
    data: list[str] | None, pairs: str | None, settings: list[str] | None, config: str | None
) -> recipe.DataSettings:
    """Return the settings of a command that only reads a corpus."""
    for setting in settings or []:
        if setting.startswith(("model.", "training.", "study.")):
            raise UserError(f"This command takes only data settings, not {setting}.")
    return load_recipe(find_recipe(config) if config else None, settings or [], source=data, pairs=pairs).data
