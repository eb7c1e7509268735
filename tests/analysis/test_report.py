import csv
import re
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import pytest

from hf_mlmt.analysis.findings import Criteria, find
from hf_mlmt.analysis.folder import Analysis, Planning
from hf_mlmt.analysis.report import wording
from hf_mlmt.analysis.report.labels import place_labels
from hf_mlmt.analysis.report.next_step import next_step
from hf_mlmt.analysis.report.page import write_report
from hf_mlmt.analysis.report.svg import draw
from hf_mlmt.analysis.report.tables import to_csv
from hf_mlmt.settings.languages import language_name
from tests.analysis.planted import LANGUAGES, SUBJECT, planted, probed
from tests.plots import browser_page

NAME = "</script><img src=x onerror=alert(1)>{{ 1 + 1 }}"
SIZES = {3: ([0, 0, 1], False), 22: ([n % 3 for n in range(11)], True), 116: ([n % 5 for n in range(58)], True)}


@pytest.fixture(scope="module", params=[3, 22, pytest.param(116, marks=pytest.mark.slow)])
def report(request, tmp_path_factory):
    labels, two_way = SIZES[request.param]
    findings, folder = find(planted(labels, two_way=two_way), Criteria()), tmp_path_factory.mktemp("report")
    points = [(order, fraction) for order in ("least", "random", "most") for fraction in (0, 0.5)]
    rows = [{"pair": "en:aa", "order": order, "fraction": f, "bleu": 9 - f, "chrf": 30 - f} for order, f in points]
    curve = {"split": "dev", "beams": 1, "sentences": 5, "rows": rows}
    planning = Planning(None, probed(findings.languages), 0.25)
    write_report(folder, Analysis(findings, replace(SUBJECT, model=NAME, data=[NAME]), planning), curve)
    return folder, findings


def test_the_page_works_in_a_browser_with_no_network(report):
    folder, findings = report
    pairs, problems, requests = findings.pairs, [], []
    with browser_page() as page:
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((folder / "report.html").as_uri())
        for figure in ("interference", "help", "agreement", "languages", "together", "importance", "masking"):
            page.wait_for_selector(f"#{figure} svg .role-mark path")

        cells = page.locator("#agreement .mark-rect.role-mark path")
        assert cells.count() == len(pairs) * (len(pairs) - 1)
        assert page.locator("#languages .mark-symbol.role-mark path").count() == len(findings.languages)
        first, second = findings.order[:2]
        for cell, component in [(0, "encoder"), (len(pairs) - 1, "decoder")]:  # just above and below the diagonal
            cells.nth(cell).hover(position={"x": 3, "y": 3}, force=True)
            tooltip = page.locator("#vg-tooltip-element", has_text=component).inner_text()
            assert wording.pair_name(pairs[first]) in tooltip
            assert f"{findings.agreement[component].spearman[first, second]:.2f}" in tooltip

        page.select_option("#pair", str(pairs[-1]))
        page.wait_for_selector(f"#importance text:has-text('{wording.pair_name(pairs[-1])}')")
        heads = page.locator("#importance .mark-rect.role-mark path")
        assert heads.count() == 72
        expected = round(float(findings.measurements[pairs[-1]].scores()["encoder"][0, 0]), 3)
        assert f"Importance: {expected}" in heads.first.get_attribute("aria-label")

        assert page.locator("h2").first.inner_text() == "What to do next"
        assert page.locator("#interference .mark-rect.role-mark path").count() == 11 * len(findings.languages)
        assert NAME in page.locator("#command").inner_text()
        assert page.locator("img").count() == 0
        assert language_name(LANGUAGES[0]) in page.locator("#findings").inner_text()
    assert (problems, requests) == ([], [(folder / "report.html").as_uri()])


def test_figures_and_tables_are_written(report):
    folder, findings = report
    for name in ("interference", "help", "agreement", "languages", "together", "importance", "masking"):
        drawn = ElementTree.parse(folder / f"figures/{name}.svg").iter()
        assert sum(len(group) for group in drawn if "role-mark" in group.get("class", "")) >= 6
        assert (folder / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
    with (folder / "tables/agreement.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 4 * len(findings.pairs) * (len(findings.pairs) - 1) / 2
    assert float(rows[0]["spearman"]) == pytest.approx(findings.agreement["encoder"].spearman[0, 1], abs=1e-6)


def test_text_in_a_table_cannot_become_a_formula():
    assert to_csv([{"name": "=1+1", "value": -0.5}]).splitlines() == ["name,value", "'=1+1,-0.5"]


def test_labels_of_crowded_points_do_not_overlap():
    points = [(n % 2 + n / 1000, n % 3 / 100) for n in range(30)]
    places = place_labels(points, ["Portuguese"] * 30, 720, 440)
    centres = [(place.label_x + (30 if place.label_x > place.x else -30), place.label_y) for place in places]
    for (x, y), (other_x, other_y) in combinations(centres, 2):
        assert abs(x - other_x) > 60 or abs(y - other_y) >= 12


def test_a_figure_has_the_same_bytes_whatever_was_drawn_before():
    figure = {
        "data": {"values": [{"x": 0}, {"x": 1}]},
        "mark": {"type": "point", "clip": True},
        "encoding": {channel: {"field": "x", "type": "quantitative"} for channel in ("x", "color")},
    }
    svg = draw(figure)
    assert draw(figure) == svg
    used = set(re.findall(r"url\(#(\w+)\)", svg))
    assert len(used) == 2  # the legend's gradient and the clip
    assert used == set(re.findall(r' id="(\w+)"', svg))


@pytest.mark.parametrize(
    ("planning", "says", "command"),
    [
        (Planning(None, probed("ab"), 0.25, "a b/plan.yaml"), "--plan 'a b/plan.yaml'", "mlmt specialize runs/model"),
        (Planning(None, probed("ab", likeness=0.6), 0.25), "too little trained", "mlmt train training.init_from="),
        (Planning(None, probed("ab", gain=0.003), 0.25), "Leave the weights shared", "mlmt train"),
        (Planning("none was asked for"), "No plan was measured, because none", None),
    ],
)
def test_the_next_step_follows_the_probe(planning, says, command):
    step = next_step(Analysis(find(planted([0, 0, 1]), Criteria()), SUBJECT, planning))
    assert says in step.text
    assert command in step.command if command else step.command is None
