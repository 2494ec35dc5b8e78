version: 1
title: "SemEval-2010 Task 8"
licence: "CC BY 3.0"
citation: "Hendrickx et al. 2010"
url: https://raw.githubusercontent.com/sahitya0000/Relation-Classification/8eebbf2727013aaaa5ecd18b1f4732bd848e1e1c/corpus
mirror: semeval2010_task8
options: {format: semeval}
files:
  - {path: SemEval2010_task8_training/TRAIN_FILE.TXT, mirror: TRAIN_FILE.TXT, split: train, sha256: c22fee88957d245a4b1650c6743eb8c594dcdeffc6a2aa1fa6cced059eebf0e3}
  - {path: SemEval2010_task8_testing_keys/TEST_FILE_FULL.TXT, mirror: TEST_FILE_FULL.TXT, split: test, sha256: 9ec7a35d5582b4da0fb72aa55a6121bc414ade573459e1dcf68bf189f8c18ae8}
