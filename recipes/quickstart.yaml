# A demonstration that needs no network: English into twelve languages, on dates, times, quantities and lists.
data:
  source: phrasebook
  pairs: en:all
model:
  size: tiny
  d_model: 96
  encoder_layers: 2
  encoder_ffn_dim: 256
  decoder_ffn_dim: 256
  vocab_size: 1500
  dropout: 0.0
training:
  max_steps: 600
  batch_tokens: 768
  eval_sentences: 50
