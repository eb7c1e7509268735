"""Whether a training from nothing would probably do better from a text encoder.

Nothing is downloaded unless the user names it, so this rests on the corpus, the budget and the languages of XLM-R.
"""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hf_mlmt.checkpoints.text_encoder.xlm_r import XLM_R, has_read
from hf_mlmt.settings.languages import language_name
from hf_mlmt.settings.pairs import Pair, focused
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.settings.training import BUDGETS

# In sentence pairs. The first two count all that have the same target language, since the decoder learns from those.
TOO_LITTLE_TARGET_TEXT = 2_000
MUCH_TARGET_TEXT = 30_000
PLENTY_OF_DATA = 500_000  # of one pair
LEAST_READ_SHARE = 0.5  # of the source languages
FEWEST_MINUTES = 10  # A shorter run spends too much of its time on opening the encoder and encoding the text.
MINUTES_WORTH_A_NOTICE = 10  # A run with this budget gives the advice at its start too.
MOST_NAMED_LANGUAGES = 3


class EncoderAdvice(NamedTuple):
    text: str
    is_recommended: bool  # whether the command follows


READ = EncoderAdvice(
    "With this little text, starting from a text encoder would probably translate much better in the same time, "
    "since XLM-R has read {languages}.",
    is_recommended=True,
)
READ_INTO_LITTLE_TEXT = EncoderAdvice(
    "Starting from a text encoder would probably help, since XLM-R has read {languages}. Expect a modest gain: the "
    "decoder is new, and has little text to learn its language from.",
    is_recommended=True,
)
UNREAD = EncoderAdvice(
    "The text encoder XLM-R has not read {languages}, so starting from it would probably not help in a short run on a "
    "CPU. With a GPU or for hours, compare the two on dev.",
    is_recommended=False,
)
BEFORE_COMMAND = "This downloads it (1.1 GB), and trains from it:"


def encoder_advice(request: Recipe, sizes: Mapping[Pair, int]) -> EncoderAdvice | None:
    """Return the advice for a training with so many sentences of each pair, if there is any to give."""
    if request.training.init_from or request.model.architecture == "gnmt" or request.data.source == ["phrasebook"]:
        return None
    that_matter = focused(request.training.focus, list(sizes)) or sizes
    small = [pair for pair in that_matter if sizes[pair] < PLENTY_OF_DATA]
    target_text = max((_sentences_into(pair.tgt, sizes) for pair in small), default=0)
    if target_text < TOO_LITTLE_TARGET_TEXT:
        return None
    sources = list(dict.fromkeys(pair.src for pair in small))
    read = list(filter(has_read, sources))
    if len(read) < LEAST_READ_SHARE * len(sources):
        return _about(UNREAD, [source for source in sources if source not in read])
    return _about(READ if target_text >= MUCH_TARGET_TEXT else READ_INTO_LITTLE_TEXT, read)


def with_command(advice: EncoderAdvice, request: Recipe, out: Path) -> str:
    """Return the advice as it is shown. `out` is the folder of the training from nothing."""
    if not advice.is_recommended:
        return advice.text
    return f"{advice.text} {BEFORE_COMMAND}\n    {_command(request, out)}"


def _command(request: Recipe, out: Path) -> str:
    """Return the same training from XLM-R. The model's shape and the optimizer's settings are left to the defaults."""
    data = request.data.model_dump(exclude_defaults=True)
    words = ["mlmt", "train"]
    for source in data.pop("source"):
        words += ["--data", _as_typed(source)]
    if "pairs" in data:
        words += ["--pairs", data.pop("pairs")]
    words += ["--out", f"{out if out.name else out.resolve()}-xlm-r", f"training.init_from={XLM_R}"]
    training = request.training.model_dump(include={*BUDGETS, "focus", "focus_share"}, exclude_none=True)
    if "minutes" in training:
        training["minutes"] = max(training["minutes"], FEWEST_MINUTES)
    words += [f"data.{name}={_as_typed(value)}" for name, value in data.items()]
    words += [f"training.{name}={_as_typed(value)}" for name, value in training.items()]
    return shlex.join(words)


def _as_typed(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _sentences_into(target: str, sizes: Mapping[Pair, int]) -> int:
    return sum(size for pair, size in sizes.items() if pair.tgt == target)


def _about(advice: EncoderAdvice, languages: Sequence[str]) -> EncoderAdvice:
    names = [language_name(language) for language in languages]
    if len(names) > MOST_NAMED_LANGUAGES:
        named = MOST_NAMED_LANGUAGES - 1
        names = [*names[:named], f"{len(names) - named} more of the source languages"]
    listed = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    return advice._replace(text=advice.text.format(languages=listed))
