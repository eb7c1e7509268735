"""No figure may clip its text, let it collide, or make a tiny difference look large."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from hf_mlmt.analysis.findings import Criteria, find
from hf_mlmt.analysis.language_map import map_languages
from hf_mlmt.analysis.learning import curves_svg
from hf_mlmt.analysis.report.figures import all_figures
from hf_mlmt.analysis.report.heat_maps import interference_map, titled_agreement_maps
from hf_mlmt.analysis.report.svg import draw
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.studies.plot import to_svg
from tests.analysis.planted import LANGUAGES, planted, probed
from tests.plots import browser_page, dots, text_faults

LONG_NAMES = ["zh-hant-hk", "sr-latn-ba", "pt-br", "nan-latn-tw", "fr-ca"]


@pytest.fixture(scope="module")
def page():
    with browser_page() as page:
        yield page


def history(pairs, steps, first_loss, last_loss):
    entries = [{"step": step, "loss": 6 - 3 * step / steps} for step in range(0, steps + 1, max(1, steps // 50))]
    for step, loss in zip((steps // 2, steps), (first_loss, last_loss), strict=True):
        entries.append({"step": step, "eval_loss": loss} | {f"eval_{a}:{b}_loss": loss for a, b in pairs})
    return entries


def study_rows(scores, table="Into en"):
    """`scores` are by condition, the baseline first, and then by pair."""
    return [
        {"table": table, "condition": condition, "pair": pair, "bleu": bleu, "baseline": next(iter(scores))}
        for condition, by_pair in scores.items()
        for pair, bleu in by_pair.items()
    ]


@pytest.mark.parametrize(("pairs", "steps"), [(1, 4), (2, 2318), (5, 17_500), (2, 1_250_000)])
def test_the_text_of_learning_curves_is_whole(page, pairs, steps):
    pairs = [Pair("en", name) for name in LONG_NAMES[:pairs]]
    svg = curves_svg(history(pairs, steps, 10.13, 10.11), pairs, steps)
    assert len(dots(svg, "y")) == 3 * len(pairs)
    assert text_faults(page, svg) == []


def test_a_flat_dev_loss_is_drawn_flat_and_one_that_is_not_finite_is_left_out():
    pairs = [Pair("en", "de")]
    (_, first), (_, last), _ = dots(curves_svg(history(pairs, 100, 3.015, 3.0), pairs, 100), "y")
    assert 0 < last - first < 5
    assert len(dots(curves_svg(history(pairs, 100, 3.0, math.nan), pairs, 50), "y")) == 2


@pytest.mark.parametrize(("pairs", "difference"), [(2, 0.015), (2, 80), (50, 1.3)])
def test_the_text_of_a_studys_figure_is_whole(page, pairs, difference):
    languages = [*LONG_NAMES, *LANGUAGES][:pairs]
    conditions = ["two-way: scratch", "az+be+gl+pt-br+zh-cn+zh-tw: little_trained_cross_attention_with_all_its_lists"]
    scores = {name: {f"en:{code}": 17.3 + n * difference for code in languages} for n, name in enumerate(conditions)}
    assert text_faults(page, to_svg(study_rows(scores, f"From en into {'+'.join(languages)}"))) == []


def test_a_difference_is_equally_long_in_every_panel_and_a_tiny_one_is_short():
    def lengths(**gains):
        scores = {"full": dict.fromkeys(gains, 20.0), "mine": {pair: 20 + gain for pair, gain in gains.items()}}
        places = sorted(dots(to_svg(study_rows(scores)), "x"), key=lambda dot: "mine" in dot[0])
        return [mine - full for (_, full), (_, mine) in zip(places[: len(gains)], places[len(gains) :], strict=True)]

    assert 0 < lengths(de=0.015)[0] < 2
    small, large = lengths(de=0.5, ru=6)
    assert large == pytest.approx(12 * small) and large > 100


@pytest.mark.parametrize("languages", [2, 7, pytest.param(50, marks=pytest.mark.slow)])
def test_the_text_of_the_reports_figures_is_whole(page, languages):
    measured = planted([n % 3 for n in range(languages)])
    codes = [*LONG_NAMES, *LANGUAGES]
    findings = find({Pair("en", code): one for code, one in zip(codes, measured.values(), strict=False)}, Criteria())
    rows = [{"order": "least", "fraction": share, "bleu": 9 - share, "chrf": 30 - share} for share in (0, 0.6)]
    figures = all_figures(findings, probed(findings.languages), {"rows": rows})
    figures |= titled_agreement_maps({f"one-way: {'+'.join(codes[:50])}, before": findings})
    assert {name: text_faults(page, draw(figure)) for name, figure in figures.items()} == {name: [] for name in figures}


def test_gains_that_are_noise_stay_pale():
    figure = interference_map(probed(["de", "nl"], gain=1e-4))
    _, darkest = figure["layer"][0]["encoding"]["color"]["scale"]["domain"]
    assert max(cell["value"] for cell in figure["data"]["values"]) < darkest / 10


@pytest.mark.parametrize(("sizes", "trials"), [((4, 1, 1), 20), ((3, 2, 2, 2, 1, 1, 1), 20), ((11, 7, 3, 2, 1), 4)])
def test_on_the_map_every_language_is_nearest_to_its_own_cluster(sizes, trials):
    rng, spreads = np.random.RandomState(0), []
    for _ in range(trials):
        truth = np.repeat(range(len(sizes)), sizes)
        scores = rng.randn(len(sizes), 32)[truth] + rng.uniform(0.2, 1.4, (len(truth), 1)) * rng.randn(len(truth), 32)
        labels = KMeans(len(sizes), n_init=3, random_state=0).fit_predict(scores)
        found = map_languages(scores, labels, 0)
        centres = [found.places[labels == label].mean(0) for label in range(len(sizes))]
        assert cdist(found.places, centres).argmin(1).tolist() == labels.tolist()
        spreads.append(found.spread)
    assert max(spreads) == 1  # a map that agrees is left as it is


def test_a_map_that_had_to_be_drawn_together_says_so_in_its_own_file():
    found = find(planted([n % 4 for n in range(14)], within=0.45), Criteria())
    assert found.language_map.spread < 1
    assert f"cut to {found.language_map.spread:.0%}" in draw(all_figures(found, None, None)["languages"])


def test_a_language_that_is_unlike_all_others_lies_far_from_them():
    found = find(planted([0] * 4 + [1] * 4 + [2], between=0.4, within=0.05), Criteria(k=3))
    distances = cdist(found.language_map.places, found.language_map.places)
    assert distances[8, :8].min() > 5 * max(distances[:4, :4].max(), distances[4:8, 4:8].max())
