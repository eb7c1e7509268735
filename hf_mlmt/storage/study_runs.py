"""Finding a run among those that studies share."""

import re
from collections.abc import Sequence
from pathlib import Path

from hf_mlmt.settings.pairs import Pair
from hf_mlmt.settings.recipe import Recipe, decisive, without_defaults
from hf_mlmt.storage.digests import digest
from hf_mlmt.storage.fingerprints import Fingerprint
from hf_mlmt.storage.run_folder import RunFolder
from hf_mlmt.storage.run_record import PARENT

NAME_DIGITS = 12  # of a digest in a folder's name


def folder_for_run(
    store: Path, recipe: Recipe, pairs: Sequence[Pair], sentences: str, start_weights: Fingerprint | None
) -> Path:
    """Return the folder that has this run, finished or not, or else a new one.

    A run is recognised by the settings, the sentences and the parent that it has recorded, and not by its folder's
    name, which earlier format versions chose in other ways. A parent in the store is identified by its name. Any other
    can be replaced under the same name, so it must also have `start_weights`.
    """
    prefix = re.sub(r"\W+", "-", str(pairs[0])) if len(pairs) == 1 else f"{len(pairs)}-pairs"
    settings = decisive(without_defaults(recipe.flat()))
    parent = start_weights.current if start_weights else Path(recipe.training.init_from or "").name
    new_folder = store / f"{prefix}-{digest(settings, sentences, parent)[:NAME_DIGITS]}"
    for path in [new_folder, *sorted(store.glob(f"{prefix}-*"))]:
        run = RunFolder(path)
        if run.answers(recipe, sentences) and (start_weights is None or _started_from(run, start_weights)):
            return path
    return new_folder


def _started_from(run: RunFolder, weights: Fingerprint) -> bool:
    recorded = run.inputs().get(PARENT)
    return weights.as_recorded(recorded) == recorded
