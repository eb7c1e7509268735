# IWSLT 2015 from English into Vietnamese, with default settings apart from the budget.
# Name the corpus with data.source=FOLDER.
data:
  pairs: en:vi
  detokenize: false  # scored as the papers score
training:
  minutes: 15
