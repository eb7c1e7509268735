"""BERT and multilingual BERT, which are text encoders with no decoder."""

from hf_mlmt.checkpoints.families.family import EncoderFamily

FAMILY = EncoderFamily(("bert",), "BERT and mBERT", first_position=lambda config: 0)
