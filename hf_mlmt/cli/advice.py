"""The commands that measure what languages should share, and act on it."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hf_mlmt.cli import options, printing
from hf_mlmt.cli.interruption import interruptible
from hf_mlmt.settings.loading import find_recipe, load_plan, load_recipe
from hf_mlmt.settings.model import parse_sharing
from hf_mlmt.settings.pairs import parse_groups, parse_pair
from hf_mlmt.settings.plans import DEFAULT_BUDGET
from hf_mlmt.settings.ranges import check_range


def helpers(
    focus: Annotated[str, Option("--for", metavar="PAIR", help="The pair that matters, as in gl:en.")],
    data: options.Data = None,
    pairs: options.Pairs = None,
    model: Annotated[str | None, Option(metavar="MODEL", help="The model that is to be fine-tuned, if any.")] = None,
    trials: Annotated[
        float | None, Option(callback=options.in_range, metavar="MINUTES", help="Try the best in short trainings.")
    ] = None,
    out: Annotated[Path | None, Option(help="A folder for a report, and a recipe that trains the best mix.")] = None,
    as_json: options.Json = False,
    config: Annotated[str | None, Option(metavar="FILE", help="A recipe of the training to advise on.")] = None,
    settings: options.Settings = None,
) -> None:
    """Rank the other pairs by how much they are likely to help one pair."""
    recipe = load_recipe(find_recipe(config) if config else None, settings or [], source=data, pairs=pairs)
    recipe, pair = recipe.updated(training={"init_from": model}) if model else recipe, parse_pair(focus)
    from hf_mlmt.commands import helpers

    advice = helpers.helpers(recipe, pair, trials, out)
    if as_json:
        printing.say(json.dumps(helpers.as_json(advice), indent=1))
    else:
        printing.helpers(advice, out)


def analyze(
    model: options.Model,
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    budget: Annotated[
        float, Option(callback=options.in_range, help="The share of extra weights for plan.yaml; 0 measures no plan.")
    ] = DEFAULT_BUDGET,
    split: options.Split = "train",
    sentences: Annotated[
        int | None, Option(callback=options.in_range, help="Use exactly so many of each pair, or all there are.")
    ] = None,
    reliability: Annotated[
        float, Option(callback=options.in_range, help="Otherwise, sample until halves agree so well.")
    ] = 0.98,
    label_smoothing: Annotated[
        float | None, Option(callback=options.in_range, help="By default the model's, or 0.1.")
    ] = None,
    prefix: options.Prefix = None,
    k: Annotated[
        int | None, Option("--k", callback=options.in_range, help="The number of clusters; by default by silhouette.")
    ] = None,
    related_threshold: Annotated[float, Option(callback=options.in_range, help="For related languages.")] = 0.60,
    closest_threshold: Annotated[float, Option(callback=options.in_range, help="For closest languages.")] = 0.80,
    top: Annotated[int, Option(callback=options.in_range, help="The number of heads that F1 compares.")] = 10,
    seed: Annotated[int, Option(callback=options.in_range, help="For sampling and clustering.")] = 0,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Measure where the languages interfere and which heads they share, and write a plan and a report."""
    reading = options.data_settings(data, pairs, settings, config)
    from hf_mlmt.analysis.findings import Criteria
    from hf_mlmt.analysis.measurement import Sampling
    from hf_mlmt.commands.analyze import analyze

    sampling = Sampling(sentences, reliability, label_smoothing, seed)
    criteria = Criteria(k, related_threshold, closest_threshold, top, seed)
    if result := analyze(model, reading, out, split, sampling, criteria, prefix, budget):
        printing.analysis(result, out)


def specialize(
    model: options.Model,
    out: options.Out,
    budget: Annotated[
        float | None, Option(help="In place of whole copies, a plan that adds this share of weights.")
    ] = None,
    plan: Annotated[Path | None, Option(metavar="FILE", help="Apply this plan, such as that of an analysis.")] = None,
    groups: Annotated[
        str | None, Option(help="Who gets a whole copy, as in es+it,ja. By default each language.")
    ] = None,
    analysis: Annotated[Path | None, Option(metavar="DIR", help="Give whole copies to its clusters.")] = None,
    sharing: Annotated[
        str | None, Option(help="What is not copied: a strategy or parts; key_query by default.")
    ] = None,
    data: options.Data = None,
    pairs: options.Pairs = None,
    settings: options.Settings = None,
) -> None:
    """Give the target languages weights of their own. With --data, then fine-tune."""
    split: dict[str, Any] = {
        "budget": budget,
        "plan": plan and load_plan(plan),
        "groups": groups and parse_groups(groups),
        "sharing": sharing and parse_sharing(sharing),
    }
    check_range("model.budget", budget)
    recipe = load_recipe(None, settings or [], source=data, pairs=pairs)
    given = {name: value for name, value in split.items() if value is not None}
    recipe = recipe.updated(model=given | recipe.model.model_dump(exclude_unset=True))
    from hf_mlmt.commands.specialize import specialize

    if summary := interruptible(specialize, recipe.updated(training={"init_from": model}), out, analysis):
        printing.training_summary(summary, out)
    else:
        printing.say(f"The split model is in {out}. Until it is fine-tuned, it translates as {model} does.")
