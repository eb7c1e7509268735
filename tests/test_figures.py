"""The manual's tables against the result files that their sections link to."""

import json
import re
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import pytest

DOCS = Path(__file__).parent.parent / "docs"
NUMBER = re.compile(r"(?<![\w.,])\d[\d,]*(?:\.\d+)?")
SECTIONS = {
    f"{page.stem}: {section.partition(chr(10))[0]}": (section, [DOCS / name for name in files])
    for page in DOCS.glob("*.md")
    for section in re.split(r"(?m)^## ", page.read_text(encoding="utf-8"))
    if (files := re.findall(r"\]\((results/[\w/-]+\.json)\)", section)) and "\n|" in section
}


def leaves(value):
    if isinstance(value, dict | list):
        return [leaf for part in (value.values() if isinstance(value, dict) else value) for leaf in leaves(part)]
    return [value, 100 * value] if isinstance(value, int | float) else []


def summarised(rows, keys, names):
    """Each value with its mean and deviation over the seeds; and the same of each seed's mean over the other keys."""
    found = []
    for name in names:
        each, means = defaultdict(list), defaultdict(lambda: defaultdict(list))
        for row in (row for row in rows if row.get(name) is not None):
            each[tuple(row[key] for key in keys)].append(row[name])
            means[row.get("table")][row["seed"]].append(row[name])
        for values in [*each.values(), *(list(map(fmean, seeds.values())) for seeds in means.values())]:
            found += [*values, fmean(values), stdev(values) if len(values) > 1 else values[0]]
    return found


def figures(file):
    """What a file supports, by condition if it is a study's."""
    results = json.loads(file.read_text(encoding="utf-8"))
    if "rows" not in results:
        return {"": leaves(results)}
    found = {}
    for condition in {row["condition"] for row in results["rows"] + results["agreement"]}:
        rows, agreement = (
            [row for row in results[key] if row["condition"] == condition] for key in ("rows", "agreement")
        )
        found[condition] = [
            *summarised(rows, ["pair"], ["bleu", "chrf", "gain", "published"]),
            *summarised(agreement, ["scope", "component"], ["spearman", "spearman_std", "published_spearman"]),
            *(row["parameters"] / 1e6 for row in rows),
        ]
    return found


@pytest.mark.parametrize("name", SECTIONS)
def test_a_table_has_the_figures_of_its_files(name):
    section, files = SECTIONS[name]
    supported, wrong, checked = [item for file in files for item in figures(file).items()], [], 0
    for table in re.findall(r"(?m)(?:^\|.*\n)+", section):
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        for label, *cells in rows:
            condition = re.match(r"`(\w+)`|", label)[1]
            own = [values for key, values in supported if key.rpartition(": ")[2] == condition]
            values = [value for values in own or (values for _, values in supported) for value in values]
            # A study's results do not have its dev losses.
            for text in NUMBER.findall(
                " ".join(c for c, title in zip(cells, header[1:], strict=True) if title != "Dev loss")
            ):
                places, checked = len(text.partition(".")[2]), checked + 1
                if not any(abs(value - float(text.replace(",", ""))) <= 0.5001 * 10**-places for value in values):
                    wrong.append((label, text))
    assert checked and wrong == []


def test_the_readme_only_repeats_figures_that_the_manual_has():
    readme = (DOCS.parent / "README.md").read_text(encoding="utf-8")
    manual = NUMBER.findall(
        " ".join((DOCS / name).read_text(encoding="utf-8") for name in ("performance.md", "findings.md"))
    )
    headline = NUMBER.findall(readme.partition("## Figures and limits")[2].partition("Nothing has been run")[0])
    assert headline and [number for number in headline if number not in manual] == []
