models:
  albert:
    source: albert/albert-base-v2
corpora:
  main:
    source: data/sources/ud_en_ewt.yaml
finetune:
  # docs/finetuning.md has entries for complexity ratings and gaze data, to add beside this one.
  albert_readability:
    base: albert
    source: data/sources/onestop_english.yaml
    max_examples: 4000
    epochs: 2
    rate: 0.00002
    seeds: [0]
tasks:
  build: []
  max_examples: 3000
embed:
  pooling: mean
probe:
  profile: true
report:
  title: What tuning for complexity changes in ALBERT
