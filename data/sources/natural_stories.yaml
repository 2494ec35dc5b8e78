version: 1
title: "Natural Stories self-paced reading times"
licence: "CC BY-NC-SA 4.0"
citation: "Futrell et al. 2021"
url: https://raw.githubusercontent.com/languageMIT/naturalstories/4700daad696e942f5aba23c957a7423d0de66612/naturalstories_RTS
mirror: natural_stories
options: {word_column: word, sentence_column: item, order_column: zone, label_columns: [meanItemRT]}
files:
  - {path: processed_wordinfo.tsv, sha256: 047d2a0b84eff99d90535d1517f7fa7d466b81fbd60e990f2f08caac04d8aa56}
