"""T5, Flan-T5 and ByT5, which are told a pair by a sentence before the source, and MADLAD-400, which takes a tag."""

import re

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from hf_mlmt.checkpoints.families.family import Family, Values, language_tokens, same
from hf_mlmt.checkpoints.prefixes import DEFAULT_TEMPLATE, prefix_ids
from hf_mlmt.model.config import MlmtConfig
from hf_mlmt.settings.pairs import parse_language

LONGEST = 4096  # relative positions have no limit of their own, but memory has


def _read(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> Values:
    start = getattr(config, "decoder_start_token_id", None)
    return {
        "activation_function": config.dense_act_fn,
        "gated_ffn": config.is_gated_act,
        "scale_output": getattr(config, "scale_decoder_outputs", False),
        "max_position_embeddings": LONGEST,
        "bos_token_id": None,
        "decoder_start_token_id": config.pad_token_id if start is None else start,
        **_languages(config, tokenizer),
    }


def _languages(config: PreTrainedConfig, tokenizer: PreTrainedTokenizerBase) -> Values:
    texts = _prefix_texts(config)
    tags = {} if texts else language_tokens(tokenizer, "<2([a-z]{2,3}(?:[-_][A-Za-z0-9]+)*)>")
    if tags:
        # The tag is cut as a word is, so the subword for a space comes before it.
        first_tag = str(tokenizer.convert_ids_to_tokens(min(tags.values())))
        before_tag = prefix_ids(tokenizer, first_tag)[:-1]
        return {"naming": "tag", "language_tags": tags, "before_tag": before_tag or None}
    return {
        "naming": "prefix",
        "prefix_template": DEFAULT_TEMPLATE,
        "prefixes": {pair: prefix_ids(tokenizer, text) for pair, text in texts.items()},
        "trained_pairs": sorted(texts) or None,
        "source_languages": sorted({pair.partition(":")[0] for pair in texts}) or None,
    }


def _prefix_texts(config: PreTrainedConfig) -> dict[str, str]:
    """Return the prefix of each pair that the config lists among its tasks."""
    texts = {}
    for name, task in (getattr(config, "task_specific_params", None) or {}).items():
        match = re.fullmatch("translation_(.+)_to_(.+)", name)
        if match and "prefix" in task:
            texts[f"{parse_language(match[1])}:{parse_language(match[2])}"] = task["prefix"]
    return texts


def _write(config: MlmtConfig, tokenizer: PreTrainedTokenizerBase, language: str | None) -> Values:
    feed_forward = config.activation_function
    if config.gated_ffn:  # T5's config reads gated-gelu as gelu_new
        feed_forward = "gated-" + feed_forward.replace("gelu_new", "gelu")
    prefixes = {
        pair: ids for pair, ids in (config.prefixes or {}).items() if language in (None, pair.partition(":")[2])
    }
    return {
        "feed_forward_proj": feed_forward,
        "tie_word_embeddings": config.scale_output,  # which is what T5's config takes this to mean
        "decoder_start_token_id": config.decoder_start_token_id,
        "task_specific_params": {
            f"translation_{pair.replace(':', '_to_')}": {"prefix": f"{str(tokenizer.decode(ids)).rstrip()} "}
            for pair, ids in prefixes.items()
        },
    }


FAMILY = Family(
    model_type="t5",
    names="T5, Flan-T5, ByT5, MADLAD-400",
    fixed={
        "positions": "relative",
        "norm": "rms",
        "ffn_bias": False,
        "output_bias": False,
        "scale_embedding": False,
        "scale_attention": False,
    },
    fields={
        **same("vocab_size", "d_model", "pad_token_id", "eos_token_id"),
        "encoder_layers": "num_layers",
        "decoder_layers": "num_decoder_layers",
        "head_dim": "d_kv",
        "encoder_attention_heads": "num_heads",
        "decoder_attention_heads": "num_heads",
        "encoder_ffn_dim": "d_ff",
        "decoder_ffn_dim": "d_ff",
        "position_buckets": "relative_attention_num_buckets",
        "position_max_distance": "relative_attention_max_distance",
        "norm_eps": "layer_norm_epsilon",
        "dropout": "dropout_rate",
    },
    weights={
        r"^decoder\.projection": "lm_head",
        r"\.embedding\.": ".embed_tokens.",
        r"\.positions": ".block.0.layer.0.SelfAttention.relative_attention_bias",
        r"coder\.norm": "coder.final_layer_norm",
        r"\.layers\.": ".block.",
        r"\.out\.": ".o.",
        "self_attention_norm": "layer.0.layer_norm",
        "cross_attention_norm": "layer.1.layer_norm",
        "self_attention": "layer.0.SelfAttention",
        "cross_attention": "layer.1.EncDecAttention",
        r"^(encoder.*)\.ffn": r"\1.layer.1.ffn",
        r"^(decoder.*)\.ffn": r"\1.layer.2.ffn",
        "ffn_norm": "layer_norm",
        r"ffn\.fc1": "DenseReluDense.wi",
        r"ffn\.gate\.": "DenseReluDense.wi_0.",
        r"ffn\.gated": "DenseReluDense.wi_1",
        r"ffn\.fc2": "DenseReluDense.wo",
    },
    read=_read,
    write=_write,
    new_token="<2{code}>",
)
