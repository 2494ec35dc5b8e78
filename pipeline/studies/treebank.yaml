# Every check, on UD English EWT.
models:
  bert:
    source: google-bert/bert-base-uncased
  albert:
    source: albert/albert-base-v2
  gpt2:
    source: openai-community/gpt2
  bert_random:
    source: google-bert/bert-base-uncased
    random_weights: true
corpora:
  main:
    source: data/sources/ud_en_ewt.yaml
tasks:
  max_examples: 2400
embed:
  pooling: auto
probe:
  profile: true
  mlp: true
  code_length: true
  clustering: true
words:
  models: [bert]
  tasks: [upos, feats.Number]
  max_words: 40000
  min_length: 5
  max_length: 28
similarity:
  max_rows: 3000
report:
  title: What the layers know of UD English EWT
