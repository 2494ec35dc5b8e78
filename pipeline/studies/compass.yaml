# Zhou et al. 2024 in full: 1.2 million sentences and a 24 GB dump. Cap it with tasks.max_examples.
models:
  bert:
    source: google-bert/bert-base-uncased
corpora:
  main:
    source: data/sources/senteval.yaml
tasks:
  max_examples: null
embed:
  pooling: auto
probe:
  mlp: true
  seeds: [0, 1, 2, 3, 4]
  protocol: paper
  training:
    width: 768
    activation: relu
    dropout: 0.5
    head_width: 0
    rate: 0.00005
    batch: 64
    max_epochs: 4
    check_every: 0.25
    patience: 5
  baselines: [majority, length]
  controls: false
  clustering: true
similarity:
  pooling: auto
report:
  title: MLP probes on the SentEval tasks
