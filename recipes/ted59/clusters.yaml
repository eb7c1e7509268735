# Chiang et al., tables 6 and 7. For the paper's own groups, set study.groups=paper.
study:
  name: clusters
  comparable: true
  languages: [az, be, gl, sk, ar, de, he, it]
  sentences: 100000
  k: 5
  tuning: {max_steps: 20000}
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
