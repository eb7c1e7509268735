# Azerbaijani and Belarusian into English, which have no close relative among the sample's other languages, so all
# are trained on. The settings are the defaults, apart from the budget and the focus.
# Name the corpus with data.source=FOLDER.
data:
  pairs: all:en
training:
  focus: az:en,be:en
  minutes: 20
