# Does the model use what the probe finds? docs/how-to/usage.md explains each part.
models:
  bert:
    source: google-bert/bert-base-uncased
  gpt2:
    source: openai-community/gpt2
corpora:
  ewt:
    source: data/sources/ud_en_ewt.yaml
  blimp:
    source: data/sources/blimp.yaml
    paradigms:
      - anaphor_number_agreement
      - determiner_noun_agreement_1
      - npi_present_1
      - regular_plural_subject_verb_agreement_1
    max_pairs: 250
tasks:
  build: [SubjNum, label]
embed:
  pooling: mean
probe:
  seeds: 1
  l2: [1, 0.1, 0.01]
  keep: all
  controls: false
  baselines: [majority, lexical]
words:
  models: [bert, gpt2]
  tasks: [upos, feats.Number]
  structural: false
  max_words: 16000
  min_length: 5
  max_length: 28
similarity:
  measures: []
surprisal:
  gpt2_blimp:
    model: gpt2
    source: data/sources/blimp.yaml
    pairs: true
    max_pairs: 30
  gpt2_probed:
    model: gpt2
    source: data/sources/blimp.yaml
    pairs: true
    paradigms:
      - anaphor_number_agreement
      - determiner_noun_agreement_1
      - npi_present_1
      - regular_plural_subject_verb_agreement_1
    max_pairs: 250
    lens: true
  bert_blimp:
    model: bert
    source: data/sources/blimp.yaml
    pairs: true
    masking: word_l2r
    paradigms: [anaphor_number_agreement, regular_plural_subject_verb_agreement_1]
    max_pairs: 250
  paths:
    model: gpt2
    source: data/sources/syntaxgym.yaml
    suites: [npz_ambig, mvrr]
    lens: true
    show: ["The keys to the cabinet are on the table."]
concepts:
  pos:
    model: bert
    corpus: ewt
    task: upos
    mlp: false
    controls: 3
  number:
    model: gpt2
    corpus: ewt
    task: feats.Number
    layers: [0, 2, 4, 6, 8, 10, 12]
interventions:
  pos_words:
    concept: pos
    source: data/sources/ud_en_ewt.yaml
    max_sentences: 400
  agreement:
    concept: number
    source: data/sources/blimp.yaml
    pairs: true
    paradigms: [regular_plural_subject_verb_agreement_1]
    max_pairs: 300
  steering:
    concept: number
    source: data/sources/blimp.yaml
    pairs: true
    paradigms: [regular_plural_subject_verb_agreement_1]
    max_pairs: 300
    erase: false
    steer: [-4, -2, 2, 4]
    toward: Plur
    layers: [4, 8]
report:
  title: Does the model use what the probe finds?
