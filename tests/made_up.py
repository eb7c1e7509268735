"""Made-up models whose output and attention are known."""

import re

import torch
from transformers import ByT5Tokenizer

from hf_mlmt import MlmtConfig
from hf_mlmt.model.decoding.hypotheses import Hypothesis
from hf_mlmt.model.engine import Engine
from hf_mlmt.model.text.faults import Place
from hf_mlmt.model.text.segments import Segment
from hf_mlmt.model.text.sentences import by_sentence

BYTES = ByT5Tokenizer()


def engine(write, seen=None, tokenizer=BYTES):
    """A model that gives `write` of its text. With bytes, it attends to the same word in the source."""

    def text_of(ids):
        return tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)

    def search(sources):
        texts = [text_of(source.ids) for source in sources]
        if seen is not None:
            seen.extend(texts)
        return [[Hypothesis(tokenizer(write(text))["input_ids"], -1.0)] for text in texts]

    def attend(sources, labels):
        for source, ids in zip(sources, labels, strict=True):
            weights, given = torch.full((len(ids), len(source.ids)), 1e-6), text_of(source.ids).lower().encode()
            weights[range(len(ids)), [at * len(source.ids) // len(ids) for at in range(len(ids))]] = 1e-2
            for word in re.finditer(rb"\w+|\S", text_of(ids).lower().encode()):
                if found := re.search((rb"\b%s\b" if word[0].isalnum() else b"%s") % re.escape(word[0]), given):
                    weights[slice(*word.span()), slice(*found.span())] = 1
            yield weights.tolist()

    return Engine(MlmtConfig(), tokenizer, search, (lambda *both: list(attend(*both))) if tokenizer is BYTES else None)


def translate(write, text, seen=None, tokenizer=BYTES):
    run = by_sentence(engine(write, seen, tokenizer).translate)
    return next(run([Segment(text, "de", Place("Line", 1), "en")]))[0].text


def backwards(text):
    return " ".join(reversed(text.split()))


def forgetful(text):
    """It loses stand-ins, and cuts numbers short."""
    return re.sub(r"(\d\d)\d+", r"\1", re.sub(r" ?X\d+", "", text))
