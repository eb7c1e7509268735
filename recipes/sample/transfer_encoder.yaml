# XLM-R as a parent of Galician into English, beside a model that is trained on all the pairs into English.
# The encoder reads natural text, which is therefore also what is scored.
# Sized for two cores. Name the corpus with data.source=FOLDER. This downloads the encoder.
study:
  name: transfer
  languages: [gl]
  directions: [into]
  parents: [one_way]
  encoder: FacebookAI/xlm-roberta-base
  conditions: [scratch, load_encoder, freeze_encoder, load_both]
  tuning: {max_steps: 2000, batch_tokens: 1024}
data:
  pairs: all:en
model:
  size: tiny
  decoder_layers: 2  # on the text encoder too
  vocab_size: 8000
training:
  batch_tokens: 1536
  max_steps: 6000
