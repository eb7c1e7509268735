"""Checking a number against its range, whether it comes from a recipe, the command line or Python."""

from collections.abc import Mapping

from hf_mlmt.settings.declaration import COUNT, SEED, SHARE, Range
from hf_mlmt.settings.recipe import DECLARATIONS

OPTION_RANGES = {
    "--seed": SEED,
    "--k": DECLARATIONS["study.k"].range,
    "--trials": DECLARATIONS["study.trials"].range,
    "--keep": DECLARATIONS["model.keep"].range,
    "--budget": Range(0, 10),
    **dict.fromkeys(["--sentences", "--top", "--batch-size"], COUNT),
    **dict.fromkeys(["--beams", "--nbest"], Range(1, 1000)),
    **dict.fromkeys(["--mask-heads", "--reliability", "--label-smoothing"], SHARE),
    **dict.fromkeys(["--related-threshold", "--closest-threshold"], Range(-1, 1)),
}


def check_range(key: str, value: object) -> None:
    """Refuse a value that is outside the range of a setting or an option, if that has one."""
    allowed = DECLARATIONS[key].range if key in DECLARATIONS else OPTION_RANGES.get(key)
    if allowed:
        allowed.check(key, value)


def check_ranges(section: str, values: Mapping[str, object]) -> None:
    """Check every setting of a section that has a range."""
    for name, value in values.items():
        check_range(f"{section}.{name}", value)
