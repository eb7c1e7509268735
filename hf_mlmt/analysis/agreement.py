"""How far two sets of head scores agree."""

import numpy as np
from scipy.stats import rankdata

from hf_mlmt.analysis.importance import Scores

# The kinds of attention in each part of the model for which agreement is reported.
COMPONENTS = {
    "encoder": ("encoder",),
    "decoder": ("decoder_self", "cross"),
    "decoder_self": ("decoder_self",),
    "cross": ("cross",),
}


def flattened(scores: Scores, component: str) -> np.ndarray:
    """Turn `[..., layers, heads]` for each kind into `[..., the component's heads]`."""
    by_kind = [scores[kind] for kind in COMPONENTS[component]]
    return np.concatenate([heads.reshape(*heads.shape[:-2], -1) for heads in by_kind], axis=-1)


def spearman(rows: np.ndarray) -> np.ndarray:
    """Turn `[..., n, heads]` into `[..., n, n]` correlations. A row that is all ties correlates with nothing."""
    ranks = rankdata(rows, axis=-1)
    ranks -= ranks.mean(-1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=-1, keepdims=True), 1e-12)
    return np.clip(ranks @ ranks.swapaxes(-1, -2), -1, 1)


def top_f1(rows: np.ndarray, top: int) -> np.ndarray:
    """Return the F1 between each two rows' `top` most important heads, which is the share that both have."""
    chosen = (rankdata(-rows, method="ordinal", axis=-1) <= top).astype(float)
    return chosen @ chosen.swapaxes(-1, -2) / min(top, rows.shape[-1])


def interval(estimate: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    """Return the ends of the middle 95% of the resampled values, moved so that their median is the estimate.

    Resampling adds noise, which lowers every correlation, so the unmoved interval could miss its own estimate.
    """
    low, median, high = np.percentile(resampled, [2.5, 50, 97.5], axis=0)
    return np.clip(np.stack([low, high]) + estimate - median, -1, 1)
