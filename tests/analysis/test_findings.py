from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import adjusted_rand_score, f1_score, silhouette_score

from hf_mlmt.analysis.agreement import spearman
from hf_mlmt.analysis.findings import Criteria, find
from hf_mlmt.analysis.language_map import map_languages
from hf_mlmt.analysis.masking import gates_without
from hf_mlmt.analysis.report import wording
from hf_mlmt.settings.pairs import Pair
from tests.analysis.planted import LANGUAGES, SUBJECT, measurement, planted

LABELS = [0, 1, 2, 0, 1, 2, 0, 0]
KINDS = {
    "encoder": ["encoder"],
    "decoder": ["decoder_self", "cross"],
    "decoder_self": ["decoder_self"],
    "cross": ["cross"],
}


@pytest.fixture(scope="module")
def findings():
    return find(planted(LABELS, two_way=True), Criteria())


def vectors(findings, component):
    def unit(sums):
        total = sums.sum(0)
        return (total / np.sqrt((total**2).sum(1, keepdims=True))).ravel()

    return np.array(
        [np.concatenate([unit(m.blocks[k]) for k in KINDS[component]]) for m in findings.measurements.values()]
    )


@pytest.mark.parametrize("component", KINDS)
def test_agreement_equals_scipys_and_scikit_learns(findings, component):
    scores, found = vectors(findings, component), findings.agreement[component]
    expected = spearmanr(scores, axis=1).statistic
    np.testing.assert_allclose(found.spearman, expected, atol=1e-12)
    top = scores >= np.sort(scores)[:, [-10]]
    np.testing.assert_allclose(found.f1[0], [f1_score(top[0], other) for other in top])
    out_of, into = range(0, 16, 2), range(1, 16, 2)
    scopes = {"en:xx": combinations(out_of, 2), "xx:en": combinations(into, 2), "across": product(into, out_of)}
    for scope, cells in scopes.items():
        values, summary = [expected[cell] for cell in cells], findings.summary(scope, component)
        assert (summary.spearman, summary.spearman_std) == pytest.approx((np.mean(values), np.std(values)))
        assert summary.low < summary.spearman < summary.high


def test_ties_are_ranked_as_in_scipy():
    rows = np.random.RandomState(0).randint(0, 4, (3, 12))
    np.testing.assert_allclose(spearman(rows), spearmanr(rows, axis=1).statistic)


def test_clusters_and_map_equal_scikit_learns(findings):
    scores = vectors(findings, "decoder")[::2]
    for k, silhouette in findings.clusters.silhouettes.items():
        assert silhouette == pytest.approx(
            silhouette_score(scores, KMeans(k, n_init=20, random_state=0).fit_predict(scores))
        )
    np.testing.assert_allclose(findings.language_map.places, PCA(2).fit_transform(scores), atol=1e-9)
    labels = np.arange(22) % 2
    many = labels[:, None] + 0.1 * np.random.RandomState(0).randn(22, 8)
    expected = TSNE(perplexity=7, method="exact", random_state=0).fit_transform(many)
    np.testing.assert_allclose(map_languages(many, labels, 0).places, expected, rtol=1e-3)


def test_planted_groups_come_back(findings):
    groups = [[LANGUAGES[i] for i, label in enumerate(LABELS) if label == group] for group in range(3)]
    assert findings.recommended_groups == groups
    np.testing.assert_allclose(findings.clusters.together, np.equal.outer(LABELS, LABELS), atol=0.05)
    assert [LABELS[index // 2] for index in findings.order] == sorted(LABELS) * 2
    assert f"form {len(groups)} clusters" in wording.sentences(findings, SUBJECT)[0]


@pytest.mark.parametrize("labels", [[0, 0, 1], [0, 1, 0, 1]])
def test_planted_groups_of_few_languages_come_back(labels):
    found = find(planted(labels), Criteria())
    assert found.recommended_groups == [
        [name for name, own in zip(LANGUAGES, labels, strict=False) if own == label] for label in (0, 1)
    ]
    assert adjusted_rand_score(found.clusters.labels, labels) == 1


@pytest.mark.parametrize("languages", [3, 6])
@pytest.mark.parametrize(
    ("within", "noise"), [(0.0, 1.0), (1.0, 0.01), (0.0, 0.0)], ids=["sampling", "unrelated", "equal"]
)
def test_noise_gets_no_recommendation(languages, within, noise):
    found = find(planted([0] * languages, within=within, noise=noise, seed=languages), Criteria())
    assert found.recommended_groups is None
    assert "supports no clusters" in wording.sentences(found, SUBJECT)[0]


def test_k_and_the_thresholds_are_settings(findings):
    found = find(findings.measurements, Criteria(k=2, related=-1, closest=0.9999))
    assert len(found.groups) == 2
    matrix = spearmanr(vectors(found, "decoder"), axis=1).statistic
    means = dict(zip(LANGUAGES, matrix[::2, 1::2].mean(1), strict=False))
    assert (found.related.above_threshold, found.related.correlations) == (True, pytest.approx(means))
    assert (findings.related.above_threshold, list(findings.related.correlations)) == (
        False,
        sorted(means, key=means.get)[:-3:-1],
    )
    closest = findings.closest[Pair("en", LANGUAGES[1])]
    assert (closest.above_threshold, list(closest.correlations)) == (True, [f"en:{LANGUAGES[4]}"])
    fallback = found.closest[Pair("en", LANGUAGES[1])]
    assert (fallback.above_threshold, len(fallback.correlations)) == (False, 2)
    with pytest.raises(ValueError, match="--k 8 needs"):
        find(findings.measurements, Criteria(k=8))


def test_reliability_and_intervals_predict_what_fresh_samples_do():
    rng = np.random.RandomState(0)
    truths = 0.3 * rng.randn(3, 3, 8) + 0.2 * rng.randn(2, 3, 3, 8)
    pairs = [Pair("de", "en"), Pair("nl", "en")]
    samples = [dict(zip(pairs, [measurement(truth, 0.7, rng) for truth in truths], strict=True)) for _ in range(30)]
    found = [find(sample, Criteria()).agreement["decoder"] for sample in samples]
    spread = np.std([one.spearman[0, 1] for one in found])
    assert 0.7 < np.mean([one.high[0, 1] - one.low[0, 1] for one in found]) / (2 * 1.96 * spread) < 1.5

    halves = [sample[pairs[0]].blocks["encoder"][:50].sum(0) for sample in samples]
    halves = [(half / np.linalg.norm(half, axis=1, keepdims=True)).ravel() for half in halves]
    between_fresh_halves = spearmanr(halves, axis=1).statistic[np.triu_indices(30, 1)].mean()
    reliability = np.mean([sample[pairs[0]].reliability("encoder") for sample in samples])
    assert reliability == pytest.approx(between_fresh_halves, abs=0.02)


def test_heads_go_in_the_order_asked_for():
    scores = {"encoder": np.array([[0.1, 0.9]]), "cross": np.array([[0.5, 0.2], [0.8, 0.3]])}
    least, most, random = (gates_without(scores, 1 / 3, order, 0) for order in ("least", "most", "random"))
    assert [gates.tolist() for gates in least.values()] == [[[0, 1]], [[1, 0], [1, 1]]]
    assert [gates.tolist() for gates in most.values()] == [[[1, 0]], [[1, 1], [0, 1]]]
    assert sum(gates.sum() for gates in random.values()) == 4
