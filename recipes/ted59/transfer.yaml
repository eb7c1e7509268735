# Chiang et al., tables 2 and 3: loading and freezing either side of a 59-language model.
study:
  name: transfer
  comparable: true
  languages: [az, be, gl, sk, ar, de, he, it]
  tuning: {max_steps: 20000, epochs: 40, batch_tokens: 4096, gradient_accumulation_steps: 1, dropout: 0.3}
data:
  source: ted
  pairs: all:en
  detokenize: false
  temperature: 5
model:
  size: base
  positions: sinusoids
  vocab_size: 32000
  dropout: 0.1
training:  # the paper states no optimizer, batch size or length; these are ours, for a GPU
  batch_tokens: 8192
  gradient_accumulation_steps: 2
  max_steps: 100000
