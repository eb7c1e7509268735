# Chiang et al., tables 4, 9 and 10: how far the 116 pairs rely on the same heads.
study:
  name: agreement
  comparable: true
  languages: [az, be, gl, sk, ar, de, he, it]
  sentences: 100000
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
