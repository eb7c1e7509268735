# One model with modules for each cluster, against the shared model and against a model for each.
study:
  name: specialize
  comparable: true
  languages: [az, be, gl, sk, ar, de, he, it]
  sentences: 100000
  k: 5
  # The rates of mlmt specialize at this width, named here so that the shared model gets the same for what is shared.
  tuning: {max_steps: 50000, learning_rate: 0.000075, copy_learning_rate: 0.0006}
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
