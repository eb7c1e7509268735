"""BART, which names no language. Marian, M2M-100 and mBART have its names for fields and weights."""

from hf_mlmt.checkpoints.families.family import Family, language_tokens, same

FAMILY = Family(
    model_type="bart",
    names="BART",
    fixed={"positions": "learned", "normalize_before": False, "embedding_norm": True, "attention_bias": True},
    fields=same(
        *("vocab_size", "d_model", "max_position_embeddings", "activation_function", "scale_embedding"),
        *(f"{side}_{part}" for side in ("encoder", "decoder") for part in ("layers", "attention_heads", "ffn_dim")),
        *("dropout", "attention_dropout", "activation_dropout"),
        *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"),
    ),
    weights={
        r"^decoder\.output\.bias": "final_logits_bias",
        r"^decoder\.projection": "lm_head",
        "^shared": "model.shared",
        r"^(en|de)coder": r"model.\1coder",
        r"\.embedding\.": ".embed_tokens.",
        r"\.embedding_norm": ".layernorm_embedding",
        r"\.positions": ".embed_positions",
        r"coder\.norm": "coder.layer_norm",
        r"self_attention\.(\w+)": r"self_attn.\1_proj",
        r"cross_attention\.(\w+)": r"encoder_attn.\1_proj",
        "self_attention_norm": "self_attn_layer_norm",
        "cross_attention_norm": "encoder_attn_layer_norm",
        "ffn_norm": "final_layer_norm",
        r"\.ffn\.": ".",
    },
    # Fine-tuning into several languages gives it tags.
    read=lambda config, tokenizer: {
        "language_tags": language_tokens(tokenizer, ">>(.+)<<"),
        "untagged_language": getattr(config, "untagged_language", None),
    },
    write=lambda config, tokenizer, language: {"untagged_language": config.untagged_language},
)
