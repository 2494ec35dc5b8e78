models:
  albert:
    source: albert/albert-base-v2
corpora:
  main:
    source: data/sources/ud_en_ewt.yaml
finetune:
  # docs/how-to/finetuning.md has entries for complexity ratings and gaze data, to add here.
  albert_readability:
    base: albert
    source: data/sources/onestop_english.yaml
    max_examples: 2400
    epochs: 1
    rate: 0.00003
    seeds: [0]
tasks:
  build: []
  max_examples: 2000
embed:
  pooling: mean
probe:
  profile: true
report:
  title: What tuning for complexity changes in ALBERT
