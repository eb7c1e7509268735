"""`mlmt run` for a recipe with a study."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hf_mlmt.errors import UserError
from hf_mlmt.hardware import claim_for_all, processes
from hf_mlmt.model.sharing import shared_parts
from hf_mlmt.publish.card import public_recipe
from hf_mlmt.settings.loading import explain
from hf_mlmt.settings.recipe import Recipe
from hf_mlmt.storage import read_json, write_json, write_text
from hf_mlmt.studies import plot, tables
from hf_mlmt.studies.agreement import agreement
from hf_mlmt.studies.clusters import clusters
from hf_mlmt.studies.lab import Lab, Run
from hf_mlmt.studies.plan import Plan
from hf_mlmt.studies.related import related
from hf_mlmt.studies.sharing import sharing
from hf_mlmt.studies.specialize import specialize
from hf_mlmt.studies.transfer import transfer
from hf_mlmt.studies.workshop import Workshop
from hf_mlmt.workflows.checks import check_recipe

STUDIES: dict[str, Callable[[Lab], None]] = {
    study.__name__: study for study in (transfer, agreement, related, clusters, sharing, specialize)
}
MARKER, STORE = "study.json", "study-runs"


def plan_study(recipe: Recipe) -> list[tuple[str, ...]]:
    """Checks the settings, and lists the runs."""
    plan = Plan(recipe)
    if recipe.training.init_from or (recipe.training.model_extra or {}).get("push_to_hub"):
        raise UserError("A study trains its own parents and uploads nothing: leave out init_from and push_to_hub.")
    shared_parts(plan.study.sharing)
    parent = Run("", plan.into(), 0)
    for run in (parent, Run("", plan.into(), 0, parent)):
        try:
            check_recipe(Recipe.model_validate({"data": {"source": "any", "pairs": run.pairs}, **plan.sections(run)}))
        except ValidationError as error:
            raise UserError(f"In study.tuning: {explain(error)}") from None
    STUDIES[plan.study.name](plan)
    return plan.rows()


def run_study(recipe: Recipe, out: Path) -> str:
    """Returns the tables, as Markdown."""
    assert recipe.study is not None
    planned, state = plan_study(recipe), processes()
    if not recipe.data.source:
        raise UserError("This study needs a corpus. Name it as in data.source=my-corpus.")
    store = Path(recipe.study.store or out.parent / STORE)
    lab = Workshop(recipe, store, None if "<" in str(planned) else len(planned))
    with claim_for_all(out, MARKER):
        if state.is_main_process:
            if (out / MARKER).exists() and (before := read_json(out / MARKER)["name"]) != lab.study.name:
                raise UserError(f"{out} holds the study '{before}'. Use a new folder.")
            write_json(out / MARKER, {"name": lab.study.name})
        lab.scored_languages()  # a wrong one fails before the first run
        STUDIES[lab.study.name](lab)
        return _write(lab, recipe, out) if state.is_main_process else ""


def _write(lab: Workshop, recipe: Recipe, out: Path) -> str:
    settings = public_recipe(recipe).model_dump(exclude_none=True, exclude={"study": {"store"}})
    results: dict[str, Any] = {"study": lab.study.name, "split": lab.study.split, "recipe": settings}
    results["comparable"] = lab.study.comparable and recipe.data.detokenize is False and lab.study.split == "test"
    results |= {"rows": lab.rows(), "agreement": lab.agreements, "notes": lab.notes}
    found = tables.all_tables(results)
    write_json(out / "results.json", results)
    write_text(out / "results.md", markdown := tables.to_markdown(found, lab.notes))
    write_text(out / "results.tex", tables.to_latex(found))
    write_text(out / "results.svg", plot.to_svg(results["rows"]))
    for condition, folder in lab.reports.items():
        name = re.sub(r"[^\w+]+", "-", condition)
        write_text(out / "agreement" / f"{name}.svg", (folder / "figures/agreement.svg").read_bytes())
    return markdown
