"""How much of what must not be translated comes through, and what that costs plain text."""

import random
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.fine_tuning import MODEL
from benchmarks.measuring import DEVICE, Options
from hf_mlmt import load_corpus
from hf_mlmt.commands.train import train
from hf_mlmt.evaluation.metric import score
from hf_mlmt.model.decoding.batches import Source
from hf_mlmt.model.decoding.search import Hypothesis
from hf_mlmt.settings.loading import load_recipe
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.translator import Translator, segments_of

PAIR = Pair("en", "de")
STEPS, SEED = 1500, 42  # about three minutes on two cores
T5_SENTENCES = 300  # of each plain test set
# Each takes the place of a word.
VALUES = {
    "placeholders": ["{name}", "%(count)d", "${x}", "%s", "{{ user.name }}", "{0}"],
    "URLs": ["https://example.org/a_b?c=1&d=2", "www.example.com/Help", "http://example.net/x#y"],
    "e-mail addresses": ["jo.doe+news@example.org", "info@example.com"],
    "code": ["`x = f(1)`", "`--dry-run`", "<code>a.b()</code>"],
}
EMOJI = ["😀", "👍🏽", "👨‍👩‍👧", "🇩🇪", "❤️"]
TAGS = [("<b>", "</b>"), ('<a href="/x">', "</a>"), ("<em>", "</em>")]
# Words whose translation is known, so that it can be seen whether the tags stand around it.
KNOWN = {"dog": "hund", "red": "rot", "street": "straß", "water": "wasser", "blue": "blau", "table": "tisch"}
KNOWN |= {"children": "kind", "building": "gebäude", "playing": "spiel", "woman": "frau"}


def run(options: Options) -> dict[str, Any]:
    corpus = load_corpus(options.data / "multi30k", str(PAIR))["test"]
    captions = corpus.texts(range(len(corpus)))
    news = load_corpus(options.data / "ntrex", str(PAIR))["test"].texts(range(T5_SENTENCES))
    models = {"Multi30k model": own_model(options, SEED), "without copy examples": own_model(options, SEED, 0)}
    found = {name: _measure(str(model), 200, {"Multi30k": captions}) for name, model in models.items()}
    found["t5-small"] = _measure(MODEL, 50, {"Multi30k": corpus.texts(range(T5_SENTENCES)), "NTREX": news})
    return found


def own_model(options: Options, seed: int, copy_share: float | None = None) -> Path:
    settings = ["model.size=tiny", f"training.max_steps={STEPS}", f"training.seed={seed}"]
    settings += [] if copy_share is None else [f"training.copy_share={copy_share}"]
    out = options.runs / f"real_text/{seed}-{copy_share}"
    train(load_recipe(None, settings, source=[str(options.data / "multi30k")], pairs=str(PAIR)), out)
    return out


class _Remembering:
    """Searches each source once, and counts how many it is given."""

    def __init__(self, search: Callable[[list[Source]], list[list[Hypothesis]]]) -> None:
        self.search, self.given = search, 0
        self.found: dict[tuple[int, ...], list[Hypothesis]] = {}

    def __call__(self, sources: list[Source]) -> list[list[Hypothesis]]:
        new = [source for source in sources if tuple(source.ids) not in self.found]
        self.found.update(zip((tuple(source.ids) for source in new), self.search(new), strict=True))
        self.given += len(sources)
        return [self.found[tuple(source.ids)] for source in sources]


def _measure(model: str, count: int, plain: dict[str, tuple[list[str], list[str]]]) -> dict[str, Any]:
    engine = Translator.load(model, DEVICE).engine(num_beams=5)
    search = _Remembering(engine.search)

    def translate(texts: list[str], protects: bool = True) -> list[str]:
        found = replace(engine, search=search, protects=protects).translate(segments_of(PAIR, texts))
        return [one[0].text for one in found]

    (sources, references), result = plain["Multi30k"], dict[str, Any]()
    for kind, cases in _cases(sources, count).items():
        texts, before = [text for text, _ in cases], search.given
        outputs = translate(texts)
        result[kind] = {"further searches": (search.given - before) / len(cases) - 1}
        for name, lines in {"through": outputs, "unprotected": translate(texts, False)}.items():
            result[kind][name] = fmean(_has_once(line, spans) for line, (_, spans) in zip(lines, cases, strict=True))
        if kind == "tags":
            result[kind]["around the right word"] = _rightly_placed(texts, outputs)
    upper, wanted = [text.upper() for text in sources[: 2 * count]], [text.upper() for text in references[: 2 * count]]
    ordinary = score([text.upper() for text in translate(sources[: 2 * count])], wanted, PAIR.tgt)["chrf"]
    result["share of chrF in capitals"] = {
        name: round(score([text.upper() for text in translate(upper, on)], wanted, PAIR.tgt)["chrf"] / ordinary, 3)
        for name, on in {"protected": True, "unprotected": False}.items()
    }
    for name, (texts, expected) in plain.items():
        result[f"BLEU on {name}"] = {
            "protected": _bleu(translate(texts), expected),
            "unprotected": _bleu(translate(texts, False), expected),
        }
    return result


def _cases(sources: list[str], count: int) -> dict[str, list[tuple[str, list[str]]]]:
    """For each kind, sentences with something inserted, and what must be in their translations."""
    rng, cases = random.Random(0), dict[str, list[tuple[str, list[str]]]]()

    def changed(kind: str, pattern: str, change: Callable[[str], tuple[str, list[str]]]) -> None:
        cases[kind] = []
        for text in [text for text in sources if re.search(pattern, text)][:count]:
            found = rng.choice(list(re.finditer(pattern, text)))
            new, spans = change(found[0])
            cases[kind].append((text[: found.start()] + new + text[found.end() :], spans))

    def alone(span: str, after: str = "") -> tuple[str, list[str]]:
        return span + after, [span]

    def wrapped(word: str) -> tuple[str, list[str]]:
        opening, closing = rng.choice(TAGS)
        return opening + word + closing, [opening, closing]

    for kind, values in VALUES.items():
        changed(kind, r"(?:(?<= a )|(?<= the ))\w+", lambda _, values=values: alone(rng.choice(values)))  # type: ignore[misc]
    changed("emoji", r"(?<= )\w+", lambda word: alone(rng.choice(EMOJI), f" {word}"))
    changed("numbers", r"(?i)\b(?:two|three|four|several|many)\b", lambda _: alone(str(rng.randrange(1000, 10**6))))
    changed("tags", rf"\b(?:{'|'.join(KNOWN)})\b", wrapped)
    return cases


def _has_once(line: str, spans: list[str]) -> bool:
    if spans[0].isdigit():
        return re.findall(r"\d+", re.sub(r"(?<=\d)[., ](?=\d{3}\b)", "", line)).count(spans[0]) == 1
    return all(line.count(span) == 1 for span in spans) and sorted(spans, key=line.find) == spans


def _rightly_placed(texts: list[str], outputs: list[str]) -> float:
    """Of the translations that have the expected word, the share in which the tags enclose it."""
    enclosed = re.compile(r">(.*)</")
    pairs = [(KNOWN[enclosed.findall(text)[0]], line.lower()) for text, line in zip(texts, outputs, strict=True)]
    return round(fmean(word in enclosed.findall(line)[0] for word, line in pairs if word in line), 3)


def _bleu(translations: list[str], references: list[str]) -> float:
    return round(score(translations, references, PAIR.tgt)["bleu"], 2)
