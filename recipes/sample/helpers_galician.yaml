# The recommended helpers of Galician, against the pair alone, all pairs together and random helpers, where a relative
# is large. The budget is enough to see 50,000 Portuguese sentences more than once.
# Sized for two cores. Name the corpus with data.source=FOLDER, or with 'data.source=[FOLDER,FOLDER]'.
study:
  name: helpers
  languages: [gl]
  directions: [into]
  trials: 2
data:
  pairs: all:en
model:
  size: tiny
training:
  batch_tokens: 1536
  max_steps: 3000
