# The nine strategies and both GNMT baselines, from English into all the corpus's languages.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: sharing
data:
  pairs: en:all
  balanced: true
model:
  size: tiny
  vocab_size: 4000
training:
  batch_tokens: 1024
  max_steps: 3000
