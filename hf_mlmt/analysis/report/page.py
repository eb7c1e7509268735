"""Writing `report.html`, `figures/` and `tables/`."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from hf_mlmt.analysis.folder import Analysis
from hf_mlmt.analysis.masking import Curve
from hf_mlmt.analysis.report import wording
from hf_mlmt.analysis.report.figures import FIGURE_NAMES, all_figures
from hf_mlmt.analysis.report.next_step import CLUSTERS_EVIDENCE, next_step, shrinking_step
from hf_mlmt.analysis.report.svg import Spec, draw
from hf_mlmt.analysis.report.tables import Rows, all_tables, to_csv
from hf_mlmt.settings.languages import language_name
from hf_mlmt.storage.atomic import write_text

REPORT = "report.html"


def write_report(folder: Path, analysis: Analysis, curve: Curve | None = None) -> None:
    """Write the page, the figures and the tables into a folder. Those that only an earlier request had are removed."""
    interference = analysis.planning.interference
    figures = all_figures(analysis.findings, interference, curve)
    _write_tables(folder / "tables", all_tables(analysis.findings, interference, curve))
    _write_figures(folder / "figures", figures)
    write_text(folder / REPORT, _page(analysis, curve, figures))


def _write_tables(folder: Path, tables: dict[str, Rows]) -> None:
    for name, rows in tables.items():
        file = folder / f"{name}.csv"
        if rows:
            write_text(file, to_csv(rows))
        else:
            file.unlink(missing_ok=True)


def _write_figures(folder: Path, figures: dict[str, Spec]) -> None:
    import vl_convert  # It is imported here, so that training and translating work without it.

    for name in FIGURE_NAMES:
        svg_file = folder / f"{name}.svg"
        pdf_file = folder / f"{name}.pdf"
        if name in figures:
            svg = draw(figures[name])
            write_text(svg_file, svg)
            write_text(pdf_file, vl_convert.svg_to_pdf(svg))
        else:
            svg_file.unlink(missing_ok=True)
            pdf_file.unlink(missing_ok=True)


def _page(analysis: Analysis, curve: Curve | None, figures: dict[str, Spec]) -> str:
    import vl_convert

    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    templates.filters |= {"language": language_name, "pair": wording.pair_name, "listed": wording.listed}
    script = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    return templates.get_template("report.html").render(
        findings=analysis.findings,
        analyzed=analysis.scope,
        step=next_step(analysis),
        needs=analysis.needs,
        shrinking=shrinking_step(analysis),
        clusters_evidence=CLUSTERS_EVIDENCE,
        interference=analysis.planning.interference,
        curve=curve,
        figures=figures,
        wording=wording,
        script=script.replace("</script", "<\\/script"),
    )
