# How far the pairs rely on the same heads of XLM-R, under one decoder for both directions. The encoder stays frozen,
# so its heads are those that it was published with. It reads natural text, which is therefore also what is scored.
# Sized for two cores. Name the corpus with data.source=FOLDER. This downloads the encoder.
study:
  name: agreement
  conditions: [two_way]
  languages: [az, be, gl]
  sentences: 300
data:
  pairs: all:en
model:
  size: tiny
  encoder_layers: 6
  vocab_size: 12000
training:
  init_from: FacebookAI/xlm-roberta-base
  freeze: encoder
  cache_states: true
  encoded_tokens: 2000000
  batch_tokens: 1536
  max_steps: 6000
