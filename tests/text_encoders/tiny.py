"""Stock text encoders with random weights, whose subwords suit the toy corpus."""

import string

import torch
import transformers

from tests import toy

SHAPE = {"hidden_size": 48, "num_hidden_layers": 4, "num_attention_heads": 4, "intermediate_size": 64}
SETTINGS = ["model.d_model=32", "model.decoder_layers=2", "model.decoder_ffn_dim=48", "model.decoder_attention_heads=4"]
SETTINGS += ["training.batch_tokens=192", "training.precision=float32"]
WORDS = list(dict.fromkeys(word for language in ("en", "de", "nl") for word in toy.WORDS[language]))
CHARACTERS = string.ascii_letters + string.digits + string.punctuation + "ü"  # so it cannot read Russian


def xlm_roberta_tokenizer():
    subwords = [*(f"▁{word}" for word in WORDS), "▁", *CHARACTERS]
    vocabulary = [("<s>", 0.0), ("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    vocabulary += [(subword, -5.0) for subword in subwords]
    return transformers.XLMRobertaTokenizer(vocab=[*vocabulary, ("<mask>", 0.0)])


def bert_tokenizer():
    subwords = ["[PAD]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *CHARACTERS]
    subwords += [f"##{character}" for character in CHARACTERS if character.isalnum()]
    vocabulary = {subword: number for number, subword in enumerate(subwords)}
    return transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False)


TOKENIZERS = {"xlm-roberta": xlm_roberta_tokenizer, "bert": bert_tokenizer}


def write_encoder(model_type, folder, seed=0, **changes):
    """It is saved with the head of its own task, as the real ones are."""
    tokenizer = TOKENIZERS[model_type]()
    fields = SHAPE | {"vocab_size": len(tokenizer), "pad_token_id": tokenizer.pad_token_id}
    fields |= {"max_position_embeddings": 130, "initializer_range": 0.1}
    torch.manual_seed(seed)
    model = transformers.AutoModelForMaskedLM.from_config(
        transformers.AutoConfig.for_model(model_type, **fields | changes)
    )
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.add_(0.1 * torch.randn_like(weight))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "README.md").write_text("---\nlicense: mit\n---\nA text encoder with random weights.\n")
    return folder
