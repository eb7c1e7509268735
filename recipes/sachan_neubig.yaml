# The training set-up of Sachan and Neubig (2018). It is sized for a GPU.
# For their other language sets and strategies, override data.pairs and model.sharing.
data:
  source: ted
  pairs: en:de,en:tr
  balanced: true
  temperature: 1
  max_length: 70
  detokenize: false
  keep_noisy: true
model:
  size: base
  positions: sinusoids
  sharing: key_query
  vocab_size: 32000
  dropout: 0.1
training:
  optimizer: adamw
  weight_decay: 0.0  # which makes it Adam
  adam_beta1: 0.9
  adam_beta2: 0.997
  adam_epsilon: 1.0e-9
  noam_factor: 2
  warmup_steps: 16000
  batch_tokens: 3000
  epochs: 30
  ema_decay: 0.999
  copy_share: 0.0
  subword_dropout: 0.0
  reversed_share: 0.0
  selection_sentences: 0
  tuning_sentences: 0
  patience: 0
