# Sachan and Neubig: the nine strategies and GNMT, on two distant and two related sets of targets.
study:
  name: sharing
  comparable: true
  sets: [de+tr, de+ja, ro+fr, de+nl]
data:
  source: ted
  pairs: en:all
  balanced: true
  temperature: 1
  max_length: 70
  detokenize: false
model:
  size: base
  positions: sinusoids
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
  patience: 0
