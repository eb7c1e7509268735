# TED into English from XLM-R, for Azerbaijani, Belarusian and Galician, with default settings apart from the budget
# and the focus. This downloads the encoder. Name the corpus with --data FOLDER, once for each of its folders.
data:
  pairs: all:en
training:
  init_from: FacebookAI/xlm-roberta-base
  focus: az:en,be:en,gl:en
  minutes: 150
