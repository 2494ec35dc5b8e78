# A stage lists the code that can change its result, and a test holds each list to the imports.
# docs/developing.md has the rule. No command holds a name from params.yaml, since the shell would
# see it before any check. A stage reads its own name from DVC_STAGE.
vars:
  # DVC cannot take a flag from params, so Layerscope sets the three that have a comment.
  - flags:
      data: &data {push: true}  # false in a private study
      copies: &copies {persist: true, cache: true}  # false in a private study
  # The params that decide which results a study has. An analysis with named entries stands here.
  - naming: &naming [models, corpora, words.models, components, transfer, finetune, surprisal,
                     concepts, interventions, generate, grade, steer, patch, geometry]
stages:
  # Every other stage is downstream of this one, which checks the params first.
  locate:
    cmd: python -m pipeline.stages.locate
    always_changed: false  # true with a local model, or with code or labels of your own
    params: [version, embed, probe, similarity, words, report.paper, {params.yaml: *naming}]
    deps: [data/shared, pipeline/corpora, pipeline/models, pipeline/stages/locate.py,
           pipeline/stages/model_options.py, pipeline/stages/outputs.py]
    outs:
      - data/derived/pins: {<<: *data, persist: true}
      - data/derived/shared: *copies

  prepare:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.stages.prepare
      params: ["corpora.${key}", tasks, words]
      deps:
        - ${item.source}
        - data/derived/pins/corpora.${key}.json
        - pipeline/corpora
        - pipeline/stats/splitting
        - pipeline/tasks
        - pipeline/stages/prepare.py
      outs:
        - data/derived/corpora/${key}: *data
        - data/derived/texts/${key}: *data
        - data/derived/labels/${key}: *data
        - data/derived/texts/${key}.words: *data
        - data/derived/labels/${key}.words: *data

  model:
    foreach: ${models}
    do:
      cmd: python -m pipeline.stages.model
      deps:
        - data/derived/pins/${key}.json
        - data/derived/pins/options/${key}.source.json
        - pipeline/models
        - pipeline/stages/model.py
      outs:
        - data/derived/models/${key}: *data

  finetune:
    foreach: ${finetune}
    do:
      cmd: python -m pipeline.analyses.finetuning.stage
      params:
        - finetune.${key}
      deps:
        - ${item.source}
        - data/derived/models/${item.base}
        - data/derived/pins/finetune.${key}.json
        - pipeline/corpora
        - pipeline/stats/baselines
        - pipeline/stats/splitting
        - pipeline/analyses/finetuning/compute
        - pipeline/models
        - pipeline/analyses/finetuning/stage.py
      outs:
        - data/derived/models/${key}: *data
        - data/derived/results/finetune/${key}: *data

  tokenize: &tokenize
    matrix: &each_model {model: "${models}", corpus: "${corpora}"}
    vars: &sentences [{unit: sentence, suffix: ""}]
    cmd: python -m pipeline.stages.tokenize ${unit}
    params: [tokenize]
    deps:
      - data/derived/models/${item.model}
      - data/derived/pins/options/${item.model}.prompt.json
      - data/derived/texts/${item.corpus}${suffix}
      - pipeline/models
      - pipeline/stages/tokenize.py
    outs:
      - data/derived/tokens/${item.corpus}/${item.model}${suffix}: *data

  embed: &embed
    matrix: *each_model
    vars: *sentences
    cmd: python -m pipeline.stages.embed ${unit}
    params: [similarity.pooling]
    deps:
      - data/derived/models/${item.model}
      - data/derived/pins/options/${item.model}${suffix}.embed.json
      - data/derived/texts/${item.corpus}${suffix}
      - data/derived/tokens/${item.corpus}/${item.model}${suffix}
      - pipeline/models
      - pipeline/vectors
      - pipeline/stages/embed.py
    outs:
      - data/derived/embeddings/${item.corpus}/${item.model}${suffix}: *data

  probe: &probe
    matrix: *each_model
    vars: *sentences
    cmd: python -m pipeline.analyses.probing.stage ${unit}
    params: [probe]
    deps:
      - data/derived/embeddings/${item.corpus}/${item.model}${suffix}
      - data/derived/labels/${item.corpus}${suffix}
      - data/derived/pins/code.probe.json
      - data/derived/pins/study.tuning.json
      - pipeline/stats/baselines
      - pipeline/stats/conventions.py
      - pipeline/stats/splitting
      - pipeline/stats/thresholds.py
      - pipeline/analyses/probing/compute
      - pipeline/analyses/probing/registry.py
      - pipeline/vectors
      - pipeline/analyses/probing/stage.py
    outs:
      - data/derived/results/probes/${item.corpus}/${item.model}${suffix}: *data

  # Tuned models and words go through the same stages.
  tokenize_tuned: {<<: *tokenize, matrix: &each_tuned {model: "${finetune}", corpus: "${corpora}"}}
  embed_tuned: {<<: *embed, matrix: *each_tuned}
  probe_tuned: {<<: *probe, matrix: *each_tuned}
  tokenize_words:
    <<: *tokenize
    matrix: &each_word_model {model: "${words.models}", corpus: "${corpora}"}
    vars: &words [{unit: word, suffix: .words}]
  embed_words: {<<: *embed, matrix: *each_word_model, vars: *words, params: [words.subword]}
  probe_words:
    <<: *probe
    matrix: *each_word_model
    vars: *words
    params: [probe.seeds, probe.protocol, probe.l2, probe.training, probe.folds, probe.baselines,
             probe.controls, probe.code_length, probe.metric, probe.fpr, probe.beyond_layer,
             probe.keep, words.mlp, words.kinds, words.structural_rank]

  transfer:
    foreach: ${transfer}
    do:
      cmd: python -m pipeline.analyses.transfer.stage
      params: ["transfer.${key}", corpora, models, finetune, words.models]
      deps:
        - data/derived/embeddings/${key}
        - data/derived/labels/${key}
        - data/derived/labels/${key}.words
        - data/derived/results/probes
        - pipeline/stats/splitting
        - pipeline/stats/thresholds.py
        - pipeline/analyses/probing/compute
        - pipeline/analyses/probing/registry.py
        - pipeline/analyses/transfer/compute
        - pipeline/vectors
        - pipeline/analyses/transfer/stage.py
      outs:
        - data/derived/results/transfer/${key}: *data

  similarity:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.analyses.similarity.stage
      params: [similarity, models, finetune, words.models]
      deps:
        - data/derived/embeddings/${key}
        - data/derived/labels/${key}/natural.parquet
        - data/derived/labels/${key}.words/natural.parquet
        - data/derived/pins/code.similarity.json
        - pipeline/analyses/similarity/compute
        - pipeline/analyses/similarity/registry.py
        - pipeline/vectors
        - pipeline/analyses/similarity/stage.py
      outs:
        - data/derived/results/similarity/${key}: *data

  surprisal:
    foreach: ${surprisal}
    do:
      cmd: python -m pipeline.analyses.surprisal.stage
      params:
        - surprisal.${key}
      deps:
        - ${item.source}
        - data/derived/models/${item.model}
        - data/derived/pins/options/${item.model}.precision.json
        - data/derived/pins/surprisal.${key}.json
        - pipeline/corpora
        - pipeline/stats/baselines
        - pipeline/stats/splitting
        - pipeline/analyses/finetuning/compute
        - pipeline/models
        - pipeline/analyses/surprisal/compute
        - pipeline/analyses/surprisal/stage.py
      outs:
        - data/derived/results/surprisal/${key}: *data

  erase:
    foreach: ${concepts}
    do:
      cmd: python -m pipeline.analyses.usage.erase_stage
      params: ["concepts.${key}", models, finetune, words.models]
      deps:
        - data/derived/embeddings/${item.corpus}
        - data/derived/labels/${item.corpus}
        - data/derived/labels/${item.corpus}.words
        - data/derived/models/${item.model}
        - data/derived/pins/options/${item.model}.precision.json
        - data/derived/results/probes/${item.corpus}
        - pipeline/corpora
        - pipeline/stats/baselines
        - pipeline/stats/conventions.py
        - pipeline/stats/splitting
        - pipeline/stats/thresholds.py
        - pipeline/analyses/usage/compute
        - pipeline/analyses/probing/compute
        - pipeline/analyses/probing/registry.py
        - pipeline/vectors
        - pipeline/analyses/usage/erase_stage.py
      outs:
        - data/derived/results/concepts/${key}: *data

  # The concept's manifest holds the digest of its model, and so stands for it.
  intervene:
    foreach: ${interventions}
    do:
      cmd: python -m pipeline.analyses.usage.intervene_stage
      params: ["interventions.${key}"]
      deps:
        - ${item.source}
        - data/derived/pins/interventions.${key}.json
        - data/derived/results/concepts/${item.concept}
        - pipeline/corpora
        - pipeline/stats/splitting
        - pipeline/analyses/usage/compute
        - pipeline/models
        - pipeline/analyses/surprisal/compute
        - pipeline/vectors
        - pipeline/analyses/usage/intervene_stage.py
      outs:
        - data/derived/results/interventions/${key}: *data

  generate:
    foreach: ${generate}
    do:
      cmd: python -m pipeline.analyses.generation.generate_stage
      params: ["generate.${key}", tokenize]
      deps:
        - ${item.source}
        - data/derived/models/${item.model}
        - data/derived/pins/generate.${key}.json
        - data/derived/pins/options/${item.model}.precision.json
        - data/derived/pins/options/${item.model}.prompt.json
        - pipeline/corpora
        - pipeline/stats/splitting
        - pipeline/analyses/generation/compute
        - pipeline/models
        - pipeline/vectors/sharding.py
        - pipeline/analyses/generation/generate_stage.py
      outs:
        - data/derived/results/answers/${key}: *data

  # An entry under `corpora` whose `source` is this stage's corpus is prepared after it.
  grade:
    foreach: ${generate}
    do:
      cmd: python -m pipeline.analyses.generation.grade_stage
      params: [grade]
      deps:
        - data/derived/pins/code.grade.json
        - data/derived/results/answers/${key}
        - pipeline/corpora
        - pipeline/analyses/generation/grading
        - pipeline/analyses/generation/grade_stage.py
      outs:
        - data/derived/answers/${key}: *data
        - data/derived/results/grades/${key}: *data

  steer:
    foreach: ${steer}
    do:
      cmd: python -m pipeline.analyses.steering.stage
      params: ["steer.${key}", tokenize]
      deps:
        - ${item.source}
        - data/derived/embeddings/${item.corpus}/${item.model}
        - data/derived/labels/${item.corpus}
        - data/derived/models/${item.model}
        - data/derived/pins/code.steer.json
        - data/derived/pins/options/${item.model}.precision.json
        - data/derived/pins/options/${item.model}.prompt.json
        - data/derived/pins/steer.${key}.json
        - data/derived/results/probes/${item.corpus}/${item.model}
        - pipeline/corpora
        - pipeline/stats/splitting
        - pipeline/stats/thresholds.py
        - pipeline/analyses/generation/compute
        - pipeline/analyses/generation/grading
        - pipeline/analyses/probing/compute
        - pipeline/analyses/probing/registry.py
        - pipeline/analyses/steering/compute
        - pipeline/models
        - pipeline/vectors
        - pipeline/analyses/steering/stage.py
      outs:
        - data/derived/results/steering/${key}: *data

  components:
    foreach: ${components}
    do:
      cmd: python -m pipeline.analyses.components.stage
      params: ["components.${key}", models, finetune, words.models]
      deps:
        - data/derived/embeddings/${key}
        - data/derived/labels/${key}
        - data/derived/labels/${key}.words
        - data/derived/results/probes/${key}
        - pipeline/stats/baselines
        - pipeline/stats/conventions.py
        - pipeline/stats/splitting
        - pipeline/stats/thresholds.py
        - pipeline/analyses/components/compute
        - pipeline/analyses/probing/compute
        - pipeline/analyses/probing/registry.py
        - pipeline/vectors
        - pipeline/analyses/components/stage.py
      outs:
        - data/derived/results/components/${key}: *data

  patch:
    foreach: ${patch}
    do:
      cmd: python -m pipeline.analyses.patching.stage
      params: ["patch.${key}", tokenize]
      deps:
        - ${item.source}
        - data/derived/models/${item.model}
        - data/derived/pins/options/${item.model}.precision.json
        - data/derived/pins/options/${item.model}.prompt.json
        - data/derived/pins/patch.${key}.json
        - pipeline/corpora
        - pipeline/stats/baselines
        - pipeline/stats/conventions.py
        - pipeline/stats/splitting
        - pipeline/stats/thresholds.py
        - pipeline/analyses/generation/compute
        - pipeline/analyses/patching/compute
        - pipeline/analyses/probing/compute
        - pipeline/analyses/probing/registry.py
        - pipeline/models
        - pipeline/vectors
        - pipeline/analyses/patching/stage.py
      outs:
        - data/derived/results/patching/${key}: *data

  geometry:
    foreach: ${geometry}
    do:
      cmd: python -m pipeline.analyses.geometry.stage
      params: ["geometry.${key}", models, finetune, words.models]
      deps:
        - data/derived/embeddings/${key}
        - data/derived/labels/${key}
        - data/derived/labels/${key}.words
        - pipeline/analyses/geometry/compute
        - pipeline/vectors
        - pipeline/analyses/geometry/stage.py
      outs:
        - data/derived/results/geometry/${key}: *data

  # A private study pushes only what these last two stages write.
  report:
    cmd: python -m pipeline.stages.report
    params: [report, {params.yaml: *naming}]
    deps:
      - data/derived/pins/study.privacy.json
      - data/derived/results
      - pipeline/report
      - pipeline/corpora
      - pipeline/stats
      - pipeline/analyses
      - pipeline/version.py
      - pipeline/stages/report.py
    outs:
      - data/derived/scores: *data
      - reports/index.html
      - reports/generated/tables
      - reports/generated/figures
      - reports/curves.csv:
          cache: false
    metrics:
      - reports/metrics.json:
          cache: false

  paper:
    foreach: ${report.paper}
    do:
      cmd: python -m pipeline.stages.paper
      params: ["report.paper.${key}", {params.yaml: *naming}]
      deps:
        - data/derived/pins/report.paper.${key}.json
        - data/derived/pins/study.privacy.json
        - data/derived/results
        - data/derived/scores
        - pipeline/report
        - pipeline/stats/conventions.py
        - pipeline/stats/thresholds.py
        - pipeline/analyses
        - pipeline/stages/paper.py
      outs:
        - reports/generated/paper/${key}.pdf
        - reports/generated/paper/${key}.svg
        - reports/generated/paper/${key}.tex

plots:
  - reports/curves.csv:
      template: pipeline/report/dvc_plot.json
      x: layer
      y: value
