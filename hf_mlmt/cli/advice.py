"""The commands that measure what languages should share, and act on it."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hf_mlmt.cli import options, print_advice, print_run, printing
from hf_mlmt.cli.interruption import interruptible
from hf_mlmt.settings.loading import load_plan
from hf_mlmt.settings.model import parse_sharing
from hf_mlmt.settings.pairs import parse_groups, parse_pair
from hf_mlmt.settings.plans import DEFAULT_BUDGET
from hf_mlmt.settings.ranges import check_range


def helpers(
    focus: Annotated[str, Option("--for", metavar="PAIR", help="The pair to find helpers for, as in gl:en.")],
    data: options.Data = None,
    pairs: options.Pairs = None,
    model: Annotated[
        str | None, Option(metavar="MODEL", help="The model or the text encoder to start from, if any.")
    ] = None,
    trials: Annotated[
        float | None,
        Option(callback=options.in_range, metavar="MINUTES", help="Try the best helpers in short training runs."),
    ] = None,
    out: Annotated[
        Path | None, Option(help="A folder for a report, and for a recipe that trains on the best mix of pairs.")
    ] = None,
    as_json: options.Json = False,
    config: Annotated[str | None, Option(metavar="FILE", help="The recipe of the training to advise on.")] = None,
    settings: options.Settings = None,
) -> None:
    """Rank the pairs that are likely to help one pair."""
    recipe = options.recipe_from(data, pairs, settings, config)
    if model:
        recipe = recipe.updated(training={"init_from": model})
    pair = parse_pair(focus)
    from hf_mlmt.commands import helpers

    advice = helpers.helpers(recipe, pair, trials, out)
    if as_json:
        printing.as_json(helpers.as_json(advice))
    else:
        print_advice.helpers(advice, out)


def analyze(
    model: options.Model,
    out: options.Out,
    data: options.Data = None,
    pairs: options.Pairs = None,
    budget: Annotated[
        float,
        Option(
            callback=options.in_range,
            help="The share of extra weights that plan.yaml may add. With 0, interference is not measured.",
        ),
    ] = DEFAULT_BUDGET,
    split: options.Split = "train",
    sentences: Annotated[
        int | None,
        Option(
            callback=options.in_range, help="Measure on this many sentences of each pair, or on all if it has fewer."
        ),
    ] = None,
    reliability: Annotated[
        float,
        Option(
            callback=options.in_range,
            help="Without --sentences, add sentences until the heads' scores have this split-half reliability.",
        ),
    ] = 0.98,
    label_smoothing: Annotated[
        float | None,
        Option(
            callback=options.in_range,
            help="The label smoothing of the loss. The default is what the model was trained with, or else 0.1.",
        ),
    ] = None,
    prefix: options.Prefix = None,
    k: Annotated[
        int | None,
        Option(
            "--k",
            callback=options.in_range,
            help="The number of clusters of languages. The default is the number with the best silhouette.",
        ),
    ] = None,
    related_threshold: Annotated[
        float,
        Option(
            callback=options.in_range,
            help="A language is called related if en:xx correlates above this with the pairs into English, on average.",
        ),
    ] = 0.60,
    closest_threshold: Annotated[
        float,
        Option(
            callback=options.in_range,
            help="A pair's closest languages are those of the same direction that correlate with it above this.",
        ),
    ] = 0.80,
    top: Annotated[
        int, Option(callback=options.in_range, help="The number of most important heads that F1 compares.")
    ] = 10,
    seed: Annotated[int, Option(callback=options.in_range, help="The random seed for sampling and clustering.")] = 0,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Measure what the languages should share.

    This finds where they interfere and which attention heads they rely on, and writes a plan and a report.
    """
    data_settings = options.data_settings(data, pairs, settings, config)
    from hf_mlmt.analysis.findings import Criteria
    from hf_mlmt.analysis.measurement import Sampling
    from hf_mlmt.commands.analyze import analyze

    sampling = Sampling(sentences, reliability, label_smoothing, seed)
    criteria = Criteria(k, related_threshold, closest_threshold, top, seed)
    analysis = analyze(model, data_settings, out, split, sampling, criteria, prefix, budget)
    if analysis:
        print_advice.analysis(analysis, out)


def specialize(
    model: options.Model,
    out: options.Out,
    budget: Annotated[
        float | None, Option(help="Make a plan that adds at most this share of weights, in place of whole copies.")
    ] = None,
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="Apply this plan, such as the plan.yaml of an analysis.")
    ] = None,
    groups: Annotated[
        str | None,
        Option(help="The groups of languages that each get a whole copy, as in es+it,ja. By default each is alone."),
    ] = None,
    analysis: Annotated[
        Path | None, Option(metavar="DIR", help="Give a whole copy to each cluster of languages in this analysis.")
    ] = None,
    sharing: Annotated[
        str | None,
        Option(help="The parts that stay shared, as a strategy's name or a list of parts. The default is key_query."),
    ] = None,
    data: options.Data = None,
    pairs: options.Pairs = None,
    settings: options.Settings = None,
) -> None:
    """Give the target languages weights of their own. With --data, also fine-tune them."""
    from_options: dict[str, object] = {}
    if budget is not None:
        check_range("model.budget", budget)
        from_options["budget"] = budget
    if plan is not None:
        from_options["plan"] = load_plan(plan)
    if groups is not None:
        from_options["groups"] = groups and parse_groups(groups)
    if sharing is not None:
        from_options["sharing"] = sharing and parse_sharing(sharing)
    recipe = options.recipe_from(data, pairs, settings)
    # A setting such as model.budget=0.1 overrides the option of the same name.
    from_settings = recipe.model.model_dump(exclude_unset=True)
    recipe = recipe.updated(model=from_options | from_settings)
    from hf_mlmt.commands.specialize import specialize

    summary = interruptible(specialize, recipe.updated(training={"init_from": model}), out, analysis)
    if summary:
        print_run.training_summary(summary, out)
    else:
        printing.say(f"The split model is in {out}. Until it is fine-tuned, it translates as {model} does.")
