"""XLM-R and the text encoders that are built as it is. They differ from BERT only in how they count positions."""

from hf_mlmt.checkpoints.families.family import EncoderFamily

FAMILY = EncoderFamily(
    ("xlm-roberta", "roberta", "camembert"), "XLM-R and RoBERTa", first_position=lambda config: config.pad_token_id + 1
)
