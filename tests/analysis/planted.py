"""Measurements made up around known scores."""

import numpy as np
from babel import Locale

from hf_mlmt.analysis.folder import AnalysisScope
from hf_mlmt.analysis.interference import Interference
from hf_mlmt.analysis.measurement import Measurement
from hf_mlmt.model.sharing.plan import plan_parts
from hf_mlmt.settings.pairs import Pair

LANGUAGES = [code for code in Locale("en").languages if len(code) == 2 and code != "en"]
SUBJECT = AnalysisScope("runs/model", ["ted"], "en:all", [], "train", 0.98, [], [])


def measurement(truth, noise, rng):
    """`truth` is the logarithm of the scores, `[3, layers, heads]`."""
    blocks = np.exp(truth + noise * rng.randn(100, *truth.shape))
    return Measurement(dict(zip(("encoder", "decoder_self", "cross"), blocks.swapaxes(0, 1), strict=True)), 1000)


def planted(labels, between=0.4, within=0.1, noise=0.3, two_way=False, seed=0):
    """One `en:xx` pair for each label; languages with one label have like scores."""
    rng, shape = np.random.RandomState(seed), (3, 3, 8)
    common, centres = 0.5 * rng.randn(2, *shape), between * rng.randn(max(labels) + 1, *shape)
    found = {}
    for language, label in zip(LANGUAGES, labels, strict=False):
        found[Pair("en", language)] = measurement(common[0] + centres[label] + within * rng.randn(*shape), noise, rng)
        if two_way:
            truth = 0.5 * common[0] + common[1] + within * rng.randn(*shape)
            found[Pair(language, "en")] = measurement(truth, noise, rng)
    return found


def probed(languages, likeness=-0.1, gain=0.03):
    """What a probe might find: every part gains, and the later ones more."""
    parts = plan_parts(2, 2)
    return Interference(
        losses=dict.fromkeys(languages, 3.0),
        gains=dict.fromkeys(languages, gain),
        parts={part: dict.fromkeys(languages, gain * number / len(parts) ** 2) for number, part in enumerate(parts)},
        slopes={a: {b: 0.5 * (1 if a == b else likeness) for b in languages} for a in languages},
    )
