"""Tiny random models of every supported family, with real tokenizers, and how each is told its language."""

import io
import json

import sentencepiece
import torch
import transformers as tf

from tests.toy import SHAPE, WORDS

SOURCES = ["one two three four", "five", "six seven"]
TARGETS = ["eins zwei", "fünf sechs sieben acht", "drei"]
LETTERS = ["▁", *sorted(set("".join(word for words in WORDS.values() for word in words) + "EGmalst:"))]


def _sentencepiece_files(folder, tags=()):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SOURCES + TARGETS),
        model_writer=model,
        vocab_size=40,
        hard_vocab_limit=False,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *tags, *map(pieces.id_to_piece, range(3, len(pieces)))]
    (folder / "pieces.spm").write_bytes(model.getvalue())
    (folder / "pieces.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    return str(folder / "pieces.spm"), str(folder / "pieces.json")


def _bart_like(model_class, tokenizer, size=None):
    ids = {"pad_token_id": tokenizer.pad_token_id, "eos_token_id": tokenizer.eos_token_id}
    ids["decoder_start_token_id"] = tokenizer.eos_token_id
    config = model_class.config_class(
        **SHAPE, **ids, vocab_size=size or len(tokenizer), init_std=0.3, max_position_embeddings=64
    )
    return model_class(config), tokenizer


def _t5_like(model_class, tokenizer):
    shape = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_decoder_layers": 1, "num_heads": 4}
    return model_class(
        model_class.config_class(**shape, vocab_size=len(tokenizer), decoder_start_token_id=0)
    ), tokenizer


def build(family, folder):
    """The model, its tokenizer, the prefix of a source, and the tokenizer's language settings, for en:de."""
    torch.manual_seed(0)
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    bpe = {"vocab": {token: index for index, token in enumerate([*specials, *LETTERS, "Ġ", "<mask>"])}, "merges": []}
    unigram = [(letter, -1.0) for letter in LETTERS]
    task = "translate English to German: "
    if family in ("marian", "marian-tagged"):
        tags = [">>fra<<", ">>deu<<"] if family == "marian-tagged" else []
        pieces, vocabulary = _sentencepiece_files(folder, tags)
        return (
            *_bart_like(tf.MarianMTModel, tf.MarianTokenizer(pieces, pieces, vocabulary)),
            ">>deu<< " * bool(tags),
            {},
        )
    if family == "m2m100":
        tokenizer = tf.M2M100Tokenizer(*reversed(_sentencepiece_files(folder)))
        return *_bart_like(tf.M2M100ForConditionalGeneration, tokenizer, 200), "", {"src_lang": "en", "tgt_lang": "de"}
    if family == "nllb":
        languages = {"src_lang": "eng_Latn", "tgt_lang": "deu_Latn"}
        return *_bart_like(tf.M2M100ForConditionalGeneration, tf.NllbTokenizer(**bpe)), "", languages
    if family in ("mbart", "mbart50"):
        codes = tf.models.mbart50.tokenization_mbart50.FAIRSEQ_LANGUAGE_CODES
        vocabulary = [(token, 0.0) for token in specials] + unigram + [(token, 0.0) for token in [*codes, "<mask>"]]
        tokenizer = (tf.MBartTokenizer if family == "mbart" else tf.MBart50Tokenizer)(vocab=vocabulary)
        return *_bart_like(tf.MBartForConditionalGeneration, tokenizer), "", {"src_lang": "en_XX", "tgt_lang": "de_DE"}
    if family == "bart":
        return *_bart_like(tf.BartForConditionalGeneration, tf.BartTokenizer(**bpe)), "", {}
    if family == "byt5":
        return *_t5_like(tf.T5ForConditionalGeneration, tf.ByT5Tokenizer()), task, {}
    tokenizer = tf.T5Tokenizer(vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *unigram], extra_ids=0)
    model_class = {"t5": tf.T5ForConditionalGeneration, "mt5": tf.MT5ForConditionalGeneration}[family]
    return *_t5_like(model_class, tokenizer), task, {}


NAMES = ["marian", "marian-tagged", "m2m100", "nllb", "mbart", "mbart50", "bart", "t5", "mt5", "byt5"]
