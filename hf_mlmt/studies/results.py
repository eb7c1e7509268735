"""Writing a study's folder: its results as JSON, as tables and as figures."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from hf_mlmt.analysis.report.heat_maps import titled_agreement_maps
from hf_mlmt.analysis.report.svg import draw
from hf_mlmt.checkpoints.recipes import recorded_model, recorded_source
from hf_mlmt.publish.provenance import public_model, public_recipe
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.storage.atomic import write_text
from hf_mlmt.storage.versions import write_json
from hf_mlmt.studies import plot, tables
from hf_mlmt.studies.comparison import compared_rows
from hf_mlmt.studies.runner import StudyRunner


def write_results(study: StudyRunner, recipe: Recipe, out: Path) -> str:
    """Write the results, and return them as text to print."""
    reports = [
        {"model": report.model, "pairs": report.pairs, "file": file.relative_to(study.store).as_posix()}
        for file, report in study.reports.items()
    ]
    results: tables.Results = {
        "study": study.settings.name,
        "split": study.settings.split,
        "recipe": _without_paths(recipe),
        "comparable": _is_comparable(recipe),
        "rows": compared_rows(study.scored),
        "agreement": study.agreements,
        "notes": study.notes,
        "reports": reports,
    }
    all_tables = tables.all_tables(results)
    write_json(out / "results.json", results)
    write_text(out / "results.md", tables.to_markdown(all_tables, [*study.notes, *_linked_reports(study, out)]))
    write_text(out / "results.tex", tables.to_latex(all_tables))
    write_text(out / "results.svg", plot.to_svg(results["rows"]))
    for condition, figure in titled_agreement_maps(study.heat_maps).items():
        name = re.sub(r"[^\w+]+", "-", condition)
        write_text(out / "agreement" / f"{name}.svg", draw(figure))

    places = [f"The report on {report} is {file}" for file, report in study.reports.items()]
    places.append(f"The runs are in {study.store}")
    return tables.to_markdown(all_tables, [*study.notes, "\n".join(places)])


def _linked_reports(study: StudyRunner, out: Path) -> list[str]:
    """Return the paragraphs that link from the study's folder to each report."""
    links = []
    for file, report in study.reports.items():
        address = Path(os.path.relpath(file, out)).as_posix()
        links.append(f"- [The report on {report}]({quote(address)})")
    return ["## Reports", "\n".join(links)] if links else []


def _is_comparable(recipe: Recipe) -> bool:
    """Return whether the scores can be compared with the papers' own."""
    assert recipe.study is not None
    is_scored_alike = recipe.data.detokenize is False and recipe.study.split == "test"
    is_pretrained = bool(recipe.study.parent or recipe.training.init_from)
    return recipe.study.comparable and is_scored_alike and not is_pretrained


def _without_paths(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe as it may be published."""
    assert recipe.study is not None
    recorded = recipe.updated(data={"source": [recorded_source(source) for source in recipe.data.source]})
    if recipe.training.init_from:
        recorded = recorded.updated(training={"init_from": recorded_model(recipe.training.init_from)})
    for key, name in recipe.study.model_dump(include={"parent", "encoder"}, exclude_none=True).items():
        recorded = recorded.updated(study={key: public_model(recorded_model(name))})
    return public_recipe(recorded).model_dump(exclude_none=True)
