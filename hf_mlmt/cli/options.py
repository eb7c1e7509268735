"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_DATA_HELP = "phrasebook, ted, a Hub dataset id, a folder, an archive or a file. May be repeated."
_PAIRS_HELP = "source:target, separated by commas, with `all` as a wildcard: gl:en,en:all."

Model = Annotated[str, Argument(metavar="MODEL", help="A folder or a Hub id.")]
Data = Annotated[list[str] | None, Option("--data", help=_DATA_HELP, show_default=False)]
Pairs = Annotated[str | None, Option("--pairs", help=_PAIRS_HELP, show_default=False)]
Out = Annotated[Path, Option("--out", help="The folder to write.")]
Split = Annotated[str, Option("--split", help="train, dev or test.")]
Beams = Annotated[int, Option("--beams", min=1, help="1 is greedy decoding.")]
Prefix = Annotated[
    str | None,
    Option("--prefix", help="For other models: text before each source, as in 'translate English to {language}: '."),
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
