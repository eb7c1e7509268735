# One model from Spanish into the nine languages of AmericasNLP 2021, with default settings apart from the budget.
# Name the corpus with data.source=FOLDER.
data:
  pairs: es:all
training:
  minutes: 10
