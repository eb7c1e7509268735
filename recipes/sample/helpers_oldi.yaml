# The recommended helpers of two small languages, against the pair alone, all pairs together and random helpers.
# Sized for one core. Name the corpus with data.source=FOLDER.
study:
  name: helpers
  engine: ctranslate2
  languages: [lij, ban]
  directions: [into]
  trials: 3
data:
  pairs: all:en
training:
  minutes: 5
