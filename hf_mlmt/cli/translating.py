"""The commands that translate with a model and score its translations."""

import sys
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from hf_mlmt.cli import options, print_scores, printing
from hf_mlmt.errors import UserError


def translate(
    model: options.Model,
    to: Annotated[str | None, Option(metavar="LANG", help="The target language, if the model has several.")] = None,
    source: Annotated[
        str | None, Option("--from", metavar="LANG", help="The source language, if the model needs it.")
    ] = None,
    file: Annotated[
        Path | None,
        Option("--input", metavar="FILE", help="A file of text or subtitles (.srt, .vtt), in place of standard input."),
    ] = None,
    out: Annotated[
        Path | None, Option("--output", metavar="FILE", help="The file to write, in place of standard output.")
    ] = None,
    beams: options.Beams = 5,
    nbest: Annotated[
        int | None,
        Option(metavar="N", callback=options.in_range, help="Print the N best translations with scores, as JSON."),
    ] = None,
    split_sentences: Annotated[bool, Option(help="Translate each line sentence by sentence.")] = True,
    protect: Annotated[
        bool, Option(help="Keep placeholders, tags, addresses and long numbers unchanged, and capitals as capitals.")
    ] = True,
    encoding: Annotated[
        str | None, Option(help="The input's encoding, if it is not UTF-8 and has no byte-order mark.")
    ] = None,
    engine: Annotated[
        str | None, Option(help="torch or ctranslate2. The default is torch, unless MODEL is a CTranslate2 export.")
    ] = None,
    quantization: Annotated[
        str | None, Option(help="The type of the weights for --engine ctranslate2: float32 or int8.")
    ] = None,
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
) -> None:
    """Translate text line by line, or subtitles cue by cue."""
    from hf_mlmt.commands.translate import Translating, check_output, translate, translate_document, translate_file
    from hf_mlmt.commands.translate_documents import is_document
    from hf_mlmt.translation.output_file import write_lines

    translating = Translating(
        to, source, beams, split_sentences, engine, quantization, nbest, protect, encoding, precision, batch_size
    )
    if file and is_document(file):
        translate_document(model, file, out, translating)
        return
    check_output(file, out)
    if file:
        lines = translate_file(model, file, translating)
    else:
        lines = translate(model, cast(BufferedIOBase, sys.stdin.buffer), translating)
    if out:
        write_lines(lines, out)
    else:
        for line in lines:
            print(line, flush=True)


def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help="A model's folder or Hub id, or a file of translations.")],
    data: options.Data = None,
    pairs: options.Pairs = None,
    split: options.Split = "test",
    beams: options.Beams = 5,
    sentences: Annotated[
        int | None, Option(callback=options.in_range, help="Score only this many sentences of each pair.")
    ] = None,
    tokenize: Annotated[
        str | None, Option(help="sacrebleu's tokenizer for BLEU. By default, it is chosen to suit the text.")
    ] = None,
    prefix: options.Prefix = None,
    precision: options.Precision = "auto",
    batch_size: options.BatchSize = None,
    include_trained: Annotated[
        bool, Option("--include-trained", help="Also score the lines that the model was trained on.")
    ] = False,
    against: Annotated[
        str | None,
        Option(metavar="MODEL", help="Compare with this model or file, and test the difference for significance."),
    ] = None,
    analysis: Annotated[
        Path | None, Option(metavar="DIR", help="The folder that `mlmt analyze` wrote for MODEL, for masking heads.")
    ] = None,
    mask_heads: Annotated[
        float | None,
        Option(callback=options.in_range, metavar="FRACTION", help="Mask this share of the attention heads."),
    ] = None,
    mask_order: Annotated[
        str, Option(help="Which heads are masked first: the `least` or `most` important, or `random` ones.")
    ] = "least",
    mask_curve: Annotated[
        bool, Option("--mask-curve", help="Mask more and more heads in each order, and add the curve to the analysis.")
    ] = False,
    output: Annotated[
        Path | None, Option(metavar="DIR", help="Save the scores, sources, translations and references in this folder.")
    ] = None,
    card: Annotated[bool, Option("--card", help="Put these scores in the model's card.")] = False,
    as_json: options.Json = False,
    config: options.DataConfig = None,
    settings: options.DataSettings = None,
) -> None:
    """Score a model or its translations. This gives BLEU and chrF, and looks for faults."""
    masks_heads = mask_curve or mask_heads is not None
    has_analysis = analysis is not None
    if masks_heads != has_analysis:
        raise UserError("--mask-heads and --mask-curve need --analysis DIR, and --analysis needs one of them.")
    if mask_curve and (against or output or mask_heads is not None):
        raise UserError("--mask-curve cannot be combined with --mask-heads, --against or --output.")
    if card and (masks_heads or not Path(model, "config.json").exists()):
        raise UserError("--card needs a model in a folder, with no heads masked.")
    data_settings = options.data_settings(data, pairs, settings, config)
    from hf_mlmt.commands.evaluate import Masking, add_to_card, evaluate, masking_curve
    from hf_mlmt.evaluation.scored_set import Scoring

    scoring = Scoring(
        split,
        beams,
        sentences,
        tokenize,
        prefix,
        includes_trained=include_trained,
        precision=precision,
        batch_size=batch_size,
    )
    if analysis and mask_curve:
        curve = masking_curve(model, data_settings, scoring, analysis)
        if as_json:
            printing.as_json(curve)
        else:
            print_scores.masking_curve(curve["rows"], analysis)
        return

    masking = None
    if analysis and mask_heads is not None:
        masking = Masking(analysis, mask_heads, mask_order)
    scores = evaluate(model, data_settings, scoring, against, masking, output)
    if as_json:
        printing.as_json({"pairs": scores})
    else:
        print_scores.scores(scores)
        print_scores.faults(scores)
    if card:
        add_to_card(model, data_settings, split, scores)
