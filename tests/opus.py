"""A small random Marian checkpoint in the layout of OPUS-MT's."""

import io
import json

import sentencepiece
import torch
from transformers import MarianConfig, MarianMTModel, MarianTokenizer

from tests.toy import SHAPE, WORDS


def write_opus(folder, tags=(), **changes):
    """Each side has its own pieces. `</s>` is id 0, and `<pad>`, the last, starts the decoder with a zero vector."""
    folder.mkdir(parents=True)
    pieces = ["</s>", "<unk>", *(f">>{tag}<<" for tag in tags)]
    for side, words in {"source": WORDS["en"], "target": WORDS["de"] + WORDS["nl"]}.items():
        options = {"vocab_size": 45, "hard_vocab_limit": False, "model_type": "bpe", "minloglevel": 2}
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(words), model_writer=(spm := io.BytesIO()), **options
        )
        (folder / f"{side}.spm").write_bytes(spm.getvalue())
        learned = sentencepiece.SentencePieceProcessor(model_proto=spm.getvalue())
        pieces += [learned.id_to_piece(index) for index in range(3, len(learned))]
    vocabulary = {piece: index for index, piece in enumerate(dict.fromkeys([*pieces, "<pad>"]))}
    (folder / "vocab.json").write_text(json.dumps(vocabulary))
    files = [str(folder / name) for name in ("source.spm", "target.spm", "vocab.json")]
    MarianTokenizer(*files, source_lang="en", target_lang="gem" if tags else "de").save_pretrained(folder)
    pad = vocabulary["<pad>"]
    fields = SHAPE | {"vocab_size": pad + 1, "pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0}
    fields |= {"activation_function": "swish", "scale_embedding": True, "max_position_embeddings": 512}
    torch.manual_seed(0)
    model = MarianMTModel(MarianConfig(**fields | changes))
    model.final_logits_bias.normal_(std=0.05)
    for name, weight in model.named_parameters():
        if "embed_positions" not in name:
            weight.data.add_((0.3 if weight.dim() == 2 and "shared" not in name else 0.05) * torch.randn_like(weight))
    model.get_input_embeddings().weight.data[pad] = 0
    model.generation_config.update(bad_words_ids=[[pad]], num_beams=4, max_length=512, renormalize_logits=True)
    model.save_pretrained(folder)
    return folder
