"""A stock RoBERTa with random weights, whose byte-level BPE suits the toy corpus."""

import json
from unittest import mock

import transformers
from tokenizers import ByteLevelBPETokenizer

from tests.text_encoders import tiny


def roberta_tokenizer():
    bpe = ByteLevelBPETokenizer()
    text = [*tiny.WORDS, *(f" {word}" for word in tiny.WORDS)]
    bpe.train_from_iterator(
        text, min_frequency=1, special_tokens=["<s>", "<pad>", "</s>", "<unk>"], show_progress=False
    )
    model = json.loads(bpe.to_str())["model"]
    vocabulary = model["vocab"] | {"<mask>": len(model["vocab"])}
    return transformers.RobertaTokenizer(vocab=vocabulary, merges=list(map(tuple, model["merges"])))


def write_roberta(folder):
    with mock.patch.dict(tiny.TOKENIZERS, roberta=roberta_tokenizer):
        return tiny.write_encoder("roberta", folder)
