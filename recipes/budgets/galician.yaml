# Galician into English beside three relatives, with default settings apart from the budget and the focus.
# Name the corpus with data.source=FOLDER.
data:
  pairs: gl:en,pt:en,es:en,it:en
training:
  focus: gl:en
  minutes: 20
