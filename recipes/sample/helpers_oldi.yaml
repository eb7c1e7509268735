# The recommended helpers of two small languages, against the pair alone, all pairs together and random helpers.
# Sized for two cores. Name the corpus with data.source=FOLDER.
study:
  name: helpers
  engine: ctranslate2
  languages: [lij, ban]
  directions: [into]
  trials: 2
data:
  pairs: all:en
model:
  size: tiny
training:
  batch_tokens: 768
  max_steps: 1500
