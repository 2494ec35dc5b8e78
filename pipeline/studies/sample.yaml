# docs/params.md explains every key.
version: 2

models:
  bert:
    source: google-bert/bert-base-uncased
  gpt2:
    source: openai-community/gpt2

corpora:
  main:
    source: data/sources/sample.yaml

tasks:
  build: all
  max_examples: auto
  seed: 0

tokenize:
  bos: true
  too_long: refuse

embed:
  pooling: [auto, mean]
  dtype: float16
  precision: float32
  tf32: true
  parquet: false

probe:
  tasks: all
  profile: false
  mlp: false
  seeds: auto
  protocol: default
  l2: auto
  training:
    width: auto
  metric: auto
  fpr: 0.01
  beyond_layer: null
  keep: chosen
  folds: auto
  baselines: [majority, length, lexical, surface]
  controls: true
  code_length: false
  clustering: false

words:
  models: []
  tasks: all
  structural: true
  structural_rank: 128
  mlp: false
  kinds: []
  subword: mean
  max_words: 30000

similarity:
  measures: [rsa, svcca, pwcca, cka]
  standardise: true
  pooling: mean
  max_rows: 5000
  noise_floor: true
  words: true

finetune: {}

surprisal: {}

transfer: {}

concepts: {}

interventions: {}

generate: {}

grade: {}

steer: {}

components: {}

patch: {}

geometry: {}

report:
  title: Layerscope report
  draws: 1000
  figures: [svg, pdf]
  paper: {}

runtime:
  device: auto
  batch_tokens: null
  cluster: none
