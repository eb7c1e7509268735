"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, CallbackParam, Option

from hf_mlmt.errors import UserError
from hf_mlmt.settings import data as data_section
from hf_mlmt.settings.loading import find_recipe, load_recipe
from hf_mlmt.settings.ranges import check_range
from hf_mlmt.settings.recipe import Recipe

_DATA_HELP = (
    "A source of parallel text: a folder, a file, an archive, a Hub dataset id, phrasebook or ted. A source can also "
    "be spelled out, as in '{files: {en: a.src, de: a.trg}, split: train}'. Repeat the option for several sources."
)
_PAIRS_HELP = "Language pairs as source:target, separated by commas. `all` is a wildcard, as in gl:en,en:all."
_PREFIX_HELP = (
    "Text to put before each source, in place of a pretrained model's own tag or prefix, as in "
    "'translate English to {language}: '."
)
_PRECISION_HELP = (
    "The type in which the model runs: float32, bfloat16 or float16. `auto` is half precision on a GPU where that is "
    "safe, and otherwise float32."
)
_BATCH_SIZE_HELP = "The sentences in a batch. By default it follows their length, and a GPU's free memory."


def in_range(parameter: CallbackParam, value: float | None) -> float | None:
    """Check a numeric option against its range."""
    check_range(parameter.opts[0], value)
    return value


Model = Annotated[str, Argument(metavar="MODEL", help="The model's folder or Hub id.")]
Data = Annotated[list[str] | None, Option("--data", help=_DATA_HELP, show_default=False)]
Pairs = Annotated[str | None, Option("--pairs", help=_PAIRS_HELP, show_default=False)]
DataConfig = Annotated[str | None, Option("--config", metavar="FILE", help="A recipe to take the data settings from.")]
Out = Annotated[Path, Option("--out", help="The folder to write.")]
Split = Annotated[str, Option("--split", help="The split to use: train, dev or test.")]
Beams = Annotated[int, Option("--beams", callback=in_range, help="The beam size. 1 is greedy decoding.")]
Precision = Annotated[str, Option("--precision", metavar="TYPE", help=_PRECISION_HELP)]
BatchSize = Annotated[int | None, Option("--batch-size", metavar="N", callback=in_range, help=_BATCH_SIZE_HELP)]
Prefix = Annotated[str | None, Option("--prefix", help=_PREFIX_HELP)]
Glossary = Annotated[
    str | None,
    Option("--glossary", metavar="FILE", help="Terms and the translations that they must get, in any form of --data."),
]
Memory = Annotated[
    str | None,
    Option("--memory", metavar="FILE", help="Approved translations of whole segments, in any form of --data."),
]
Pivot = Annotated[
    bool, Option(help="Go through a third language if the model has learned a direction only in those two steps.")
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
Json = Annotated[bool, Option("--json", help="Print the results as JSON.")]


def recipe_from(data: Data, pairs: Pairs, settings: Settings, config: str | None = None) -> Recipe:
    """Return the recipe that a command line describes. The other arguments override the recipe in `config`."""
    file = find_recipe(config) if config else None
    return load_recipe(file, settings or [], source=data, pairs=pairs)


def data_settings(data: Data, pairs: Pairs, settings: Settings, config: str | None) -> data_section.DataSettings:
    """Return the settings of a command that reads a corpus and trains nothing."""
    for setting in settings or []:
        if setting.startswith(("model.", "training.", "study.")):
            raise UserError(f"This command takes only data settings, not {setting}.")
    return recipe_from(data, pairs, settings, config).data
