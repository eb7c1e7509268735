"""Tiny random models of every supported family, with real tokenizers, and how each is told its language."""

import io
import json

import sentencepiece
import torch
import transformers as tf
from tokenizers.pre_tokenizers import ByteLevel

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
        **SHAPE, **ids, vocab_size=size or len(tokenizer), init_std=0.3, max_position_embeddings=128
    )
    return model_class(config), tokenizer


def _t5_like(model_class, tokenizer, is_first=False):
    """After the first T5, the feed-forward blocks are gated, and the output is neither tied nor scaled."""
    shape = {"d_model": 32, "d_kv": 6, "d_ff": 48, "num_layers": 2, "num_decoder_layers": 1, "num_heads": 4}
    shape |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12}
    shape |= {} if is_first else {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    model = model_class(model_class.config_class(**shape, vocab_size=len(tokenizer), decoder_start_token_id=0))
    if not is_first:
        model.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(model.lm_head.weight))
    return model, tokenizer


def build(family, folder):
    """The model, its tokenizer, the prefix of a source, and the tokenizer's language settings, for en:de."""
    torch.manual_seed(0)
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    bpe = {"vocab": {token: index for index, token in enumerate([*specials, *LETTERS, "<mask>"])}, "merges": []}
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
        codes = tf.models.m2m_100.tokenization_m2m_100.FAIRSEQ_LANGUAGE_CODES["m2m100"]
        tags = [f"__{code}__" for code in codes]
        tokenizer = tf.M2M100Tokenizer(*reversed(_sentencepiece_files(folder)), additional_special_tokens=tags)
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
        pieces = [*specials, *sorted(ByteLevel.alphabet()), "<mask>"]
        tokenizer = tf.BartTokenizer({piece: index for index, piece in enumerate(pieces)}, merges=[])
        return *_bart_like(tf.BartForConditionalGeneration, tokenizer), "", {}
    if family == "byt5":
        return *_t5_like(tf.T5ForConditionalGeneration, tf.ByT5Tokenizer()), task, {}
    tokenizer = tf.T5Tokenizer(vocab=[("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *unigram], extra_ids=0)
    model_class = tf.MT5ForConditionalGeneration if family == "mt5" else tf.T5ForConditionalGeneration
    return *_t5_like(model_class, tokenizer, is_first=family == "t5"), task, {}


NAMES = ["marian", "marian-tagged", "m2m100", "nllb", "mbart", "mbart50", "bart", "t5", "flan", "mt5", "byt5"]


def write(family, folder):
    """The checkpoint as the Hub has it. Returns the model, its tokenizer set for en:de, and the prefix of a source."""
    folder.mkdir(parents=True)
    model, tokenizer, prefix, languages = build(family, folder)
    with torch.no_grad():
        for name, weight in [*model.named_parameters(), *model.named_buffers()]:
            if "norm" in name or "bias" in name:  # which start out all alike
                weight.add_(0.1 * torch.randn_like(weight))
    model.eval().save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    for name, code in languages.items():
        setattr(tokenizer, name, code)
    return model, tokenizer, prefix


def first_token(family, tokenizer):
    """The arguments by which stock `generate` is told to write German."""
    if not getattr(tokenizer, "tgt_lang", None):
        return {}
    token = tokenizer.get_lang_id("de") if family == "m2m100" else tokenizer.convert_tokens_to_ids(tokenizer.tgt_lang)
    return {"decoder_start_token_id" if family == "mbart" else "forced_bos_token_id": token}
