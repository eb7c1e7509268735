"""Writing `report.html`, `figures/` and `tables/`."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from hf_mlmt.analysis.clusters import FEWEST_FOR_TSNE
from hf_mlmt.analysis.folder import Analysis
from hf_mlmt.analysis.report import wording
from hf_mlmt.analysis.report.figures import all_figures
from hf_mlmt.analysis.report.next_step import next_step
from hf_mlmt.analysis.report.svg import draw
from hf_mlmt.analysis.report.tables import all_tables, to_csv
from hf_mlmt.settings.languages import language_name
from hf_mlmt.storage.atomic import write_text

_OPTIONAL_FIGURES = ("interference", "help", "agreement", "languages", "together", "masking")


def write_report(folder: Path, analysis: Analysis, curve: dict[str, Any] | None = None) -> None:
    """Write the page, the figures and the tables into an analysis's folder."""
    import vl_convert  # here, so that training and translating work without it

    findings, found = analysis.findings, analysis.planning.interference
    tables, figures = all_tables(findings, found, curve), all_figures(findings, found, curve)
    for name, rows in tables.items():
        path = folder / "tables" / f"{name}.csv"
        if rows:
            write_text(path, to_csv(rows))
        else:
            path.unlink(missing_ok=True)  # an earlier run's
    for name, figure in figures.items():
        svg = draw(figure)
        write_text(folder / "figures" / f"{name}.svg", svg)
        write_text(folder / "figures" / f"{name}.pdf", vl_convert.svg_to_pdf(svg))
    for name in set(_OPTIONAL_FIGURES) - figures.keys():
        for suffix in ("svg", "pdf"):
            (folder / "figures" / f"{name}.{suffix}").unlink(missing_ok=True)

    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"language": language_name, "pair": wording.pair_name, "listed": wording.listed}
    page = templates.get_template("report.html").render(
        findings=findings,
        analyzed=analysis.scope,
        step=next_step(analysis),
        interference=found,
        curve=curve,
        tsne=len(findings.languages) >= FEWEST_FOR_TSNE,
        figures=figures,
        wording=wording,
        script=vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").replace("</script", "<\\/script"),
    )
    write_text(folder / "report.html", page)
