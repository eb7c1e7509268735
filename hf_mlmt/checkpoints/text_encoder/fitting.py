"""Making a text encoder, or a model on one, ready to be trained on a corpus."""

from collections.abc import Sequence

from hf_mlmt.checkpoints.checkpoint import Checkpoint, record_spellings
from hf_mlmt.checkpoints.languages import lacking
from hf_mlmt.checkpoints.text_encoder.decoder import with_new_decoder
from hf_mlmt.checkpoints.text_encoder.new_targets import with_target_subwords
from hf_mlmt.checkpoints.text_encoder.sources import SENTENCES_PER_TABLE, with_source_subwords
from hf_mlmt.checkpoints.vocabulary.texts import Text, texts_of
from hf_mlmt.data.split import Split
from hf_mlmt.settings.model import ModelSettings

# From Python the budget is not known when the model is built, so the shape cannot follow it.
USUAL_DECODER = {"d_model": 256, "decoder_layers": 3, "decoder_ffn_dim": 1024, "decoder_attention_heads": 4}
USUAL_VOCABULARY = 8000


def with_usual_decoder(encoder: Checkpoint, train: Split) -> Checkpoint:
    """Return a model for the split's pairs, with a new decoder on the first half of a text encoder's layers."""
    sources = {text.language: text.sentences for text in sample_of(train) if not text.is_target}
    encoder = with_source_subwords(encoder, sources, longer=False)
    layers = max(1, encoder.config.encoder_layers // 2)
    settings = ModelSettings.model_validate(USUAL_DECODER | {"encoder_layers": layers, "vocab_size": USUAL_VOCABULARY})
    checkpoint = with_new_decoder(encoder, settings, train)
    record_spellings(checkpoint.config)
    checkpoint.model.eval()
    return checkpoint


def sample_of(train: Split) -> list[Text]:
    """Return enough of each language's sentences to fit a vocabulary to, whatever the size of the corpus."""
    return texts_of(train, most=SENTENCES_PER_TABLE)


def with_subwords_for(checkpoint: Checkpoint, texts: Sequence[Text], old_targets: Sequence[str]) -> Checkpoint:
    """Give a model, in place, the characters that the sources need, and subwords for the targets that are new to it."""
    sources = {text.language: text.sentences for text in texts if not text.is_target}
    checkpoint = with_source_subwords(checkpoint, sources, longer=False)
    new_targets = lacking(old_targets, (text.language for text in texts if text.is_target))
    sentences = [line for text in texts if text.is_target and text.language in new_targets for line in text.sentences]
    return with_target_subwords(checkpoint, sentences) if sentences else checkpoint
