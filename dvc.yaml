# A stage lists the code that can change its result, and a test holds each list to the imports.
# docs/extending.md has the rule.
vars: [{transfer: {}, concepts: {}, interventions: {}, report: {paper: {}}}]
stages:
  # DVC can watch only the keys that params.yaml has. These are optional, or a model's own.
  options:
    cmd: python -m pipeline.stages.options ${transfer} ${concepts} ${interventions}
    params: [models, finetune, embed, probe, report, tasks, words]
    deps: [data/links, pipeline/stages/model_options.py, pipeline/stages/options.py]
    outs: [data/.options/probe.beyond_layer.json, data/.options/probe.keep.json,
           data/.options/probe.metric.json, data/.options/report.draws.json,
           data/.options/tasks.splits.json, data/.options/transfer.json,
           data/.options/concepts.json, data/.options/interventions.json,
           data/.options/words.kinds.json, data/.options/models]

  # Every stage that clears a folder is downstream of this one, which checks the params first.
  # It follows `options`, so that every run looks at local models: see data/links/README.md.
  locate:
    cmd: python -m pipeline.stages.locate ${interventions}
    params: [models, corpora, finetune, surprisal, embed, similarity.pooling]
    deps: [data/links, data/.options/models, pipeline/corpora, pipeline/models,
           pipeline/stages/locate.py]
    outs: [{data/pins: {persist: true}}]

  prepare:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.stages.prepare ${key}
      params:
        - corpora.${key}
      deps:
        - ${item.source}
        - data/pins/corpora.${key}.json
        - pipeline/corpora
        - pipeline/stages/prepare.py
      outs:
        - data/corpora/${key}

  model:
    foreach: ${models}
    do:
      cmd: python -m pipeline.stages.model ${key}
      deps:
        - data/.options/models/${key}.source.json
        - data/pins/${key}.json
        - pipeline/models
        - pipeline/stages/model.py
      outs:
        - data/models/${key}

  finetune:
    foreach: ${finetune}
    do:
      cmd: python -m pipeline.stages.finetune ${key}
      params:
        - finetune.${key}
      deps:
        - ${item.source}
        - data/.options/tasks.splits.json
        - data/models/${item.base}
        - data/pins/finetune.${key}.json
        - pipeline/corpora
        - pipeline/evaluation
        - pipeline/finetune
        - pipeline/models
        - pipeline/stages/finetune.py
      outs:
        - data/models/${key}
        - data/results/finetune/${key}

  tasks: &tasks
    matrix:
      corpus: ${corpora}
    vars: &sentences [{unit: sentence, suffix: ""}]
    cmd: python -m pipeline.stages.tasks ${item.corpus} ${unit}
    params: [tasks]
    deps:
      - data/.options/tasks.splits.json
      - data/corpora/${item.corpus}
      - pipeline/corpora
      - pipeline/evaluation
      - pipeline/tasks
      - pipeline/stages/tasks.py
    outs:
      - data/texts/${item.corpus}${suffix}
      - data/labels/${item.corpus}${suffix}

  tokenize: &tokenize
    matrix: &each_model {model: "${models}", corpus: "${corpora}"}
    vars: *sentences
    cmd: python -m pipeline.stages.tokenize ${item.model} ${item.corpus} ${unit}
    params: [tokenize]
    deps:
      - data/.options/models/${item.model}.prompt.json
      - data/models/${item.model}
      - data/texts/${item.corpus}${suffix}
      - pipeline/models
      - pipeline/stages/tokenize.py
    outs:
      - data/tokens/${item.corpus}/${item.model}${suffix}

  embed: &embed
    matrix: *each_model
    vars: *sentences
    cmd: python -m pipeline.stages.embed ${item.model} ${item.corpus} ${unit}
    params: [similarity.pooling]
    deps:
      - data/.options/models/${item.model}${suffix}.embed.json
      - data/models/${item.model}
      - data/texts/${item.corpus}${suffix}
      - data/tokens/${item.corpus}/${item.model}${suffix}
      - pipeline/models
      - pipeline/vectors
      - pipeline/stages/embed.py
    outs:
      - data/embeddings/${item.corpus}/${item.model}${suffix}

  probe: &probe
    matrix: *each_model
    vars: *sentences
    cmd: python -m pipeline.stages.probe ${item.model} ${item.corpus} ${unit}
    params: [probe]
    deps:
      - data/embeddings/${item.corpus}/${item.model}${suffix}
      - data/labels/${item.corpus}${suffix}
      - pipeline/evaluation
      - pipeline/probes
      - pipeline/vectors
      - pipeline/stages/probe.py
    outs:
      - data/results/probes/${item.corpus}/${item.model}${suffix}

  # Tuned models and words go through the same stages.
  tokenize_tuned: {<<: *tokenize, matrix: &each_tuned {model: "${finetune}", corpus: "${corpora}"}}
  embed_tuned: {<<: *embed, matrix: *each_tuned}
  probe_tuned: {<<: *probe, matrix: *each_tuned}
  word_tasks: {<<: *tasks, vars: &words [{unit: word, suffix: .words}], params: [words]}
  tokenize_words:
    <<: *tokenize
    matrix: &each_word_model {model: "${words.models}", corpus: "${corpora}"}
    vars: *words
  embed_words: {<<: *embed, matrix: *each_word_model, vars: *words, params: [words.subword]}
  probe_words:
    <<: *probe
    matrix: *each_word_model
    vars: *words
    params: [probe.seeds, probe.protocol, probe.l2, probe.training, probe.folds, probe.baselines,
             probe.controls, probe.code_length, words.mlp, words.structural_rank]
    deps:
      - data/.options/probe.beyond_layer.json
      - data/.options/probe.keep.json
      - data/.options/probe.metric.json
      - data/.options/words.kinds.json
      - data/embeddings/${item.corpus}/${item.model}.words
      - data/labels/${item.corpus}.words
      - pipeline/evaluation
      - pipeline/probes
      - pipeline/vectors
      - pipeline/stages/probe.py

  transfer:
    foreach: ${transfer}
    do:
      cmd: python -m pipeline.stages.transfer ${key}
      params: ["transfer.${key}", corpora, models, finetune, words.models]
      deps: ["data/embeddings/${key}", "data/labels/${key}", "data/labels/${key}.words",
             data/results/probes, pipeline/evaluation, pipeline/probes, pipeline/transfer,
             pipeline/vectors, pipeline/stages/transfer.py]
      outs: ["data/results/transfer/${key}"]

  similarity:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.stages.similarity ${key}
      params: [similarity, models, finetune, words.models]
      deps:
        - data/embeddings/${key}
        - data/labels/${key}/natural.parquet
        - data/labels/${key}.words/natural.parquet
        - pipeline/similarity
        - pipeline/vectors
        - pipeline/stages/similarity.py
      outs:
        - data/results/similarity/${key}

  project:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.stages.project ${key}
      params: [models, finetune, words.models]
      deps: ["data/embeddings/${key}", "data/labels/${key}", "data/labels/${key}.words",
             pipeline/projection, pipeline/vectors, pipeline/stages/project.py]
      outs: ["data/results/projection/${key}"]

  surprisal:
    foreach: ${surprisal}
    do:
      cmd: python -m pipeline.stages.surprisal ${key}
      params:
        - surprisal.${key}
      deps:
        - ${item.source}
        - data/.options/models/${item.model}.precision.json
        - data/models/${item.model}
        - data/pins/surprisal.${key}.json
        - pipeline/corpora
        - pipeline/evaluation
        - pipeline/finetune
        - pipeline/models
        - pipeline/surprisal
        - pipeline/stages/surprisal.py
      outs:
        - data/results/surprisal/${key}

  erase:
    foreach: ${concepts}
    do:
      cmd: python -m pipeline.stages.erase ${key}
      params: ["concepts.${key}", models, finetune, words.models]
      deps: ["data/embeddings/${item.corpus}", "data/labels/${item.corpus}",
             "data/labels/${item.corpus}.words", "data/results/probes/${item.corpus}",
             "data/models/${item.model}", "data/.options/models/${item.model}.precision.json",
             pipeline/corpora, pipeline/evaluation, pipeline/interventions, pipeline/probes,
             pipeline/vectors, pipeline/stages/erase.py]
      outs: ["data/results/concepts/${key}"]

  # The concept's manifest holds the digest of its model, and so stands for it.
  intervene:
    foreach: ${interventions}
    do:
      cmd: python -m pipeline.stages.intervene ${key}
      params: ["interventions.${key}"]
      deps: ["${item.source}", "data/results/concepts/${item.concept}", pipeline/corpora,
             pipeline/evaluation, pipeline/interventions, pipeline/models, pipeline/surprisal,
             pipeline/vectors, pipeline/stages/intervene.py]
      outs: ["data/results/interventions/${key}"]

  score:
    cmd: python -m pipeline.stages.score
    params: [models, corpora, finetune, surprisal, words.models]
    deps:
      - data/results
      - data/.options/report.draws.json
      - data/.options/concepts.json
      - data/.options/interventions.json
      - data/.options/transfer.json
      - pipeline/corpora
      - pipeline/evaluation
      - pipeline/scoring
      - pipeline/stages/results.py
      - pipeline/stages/score.py
    outs: [data/.scores]

  report:
    cmd: python -m pipeline.stages.report
    params: [report, models, corpora, finetune, surprisal, words.models]
    deps:
      - data/results
      - data/.options/concepts.json
      - data/.options/interventions.json
      - data/.options/transfer.json
      - data/.scores
      - pipeline/report
      - pipeline/scoring
      - pipeline/version.py
      - pipeline/stages/report.py
      - pipeline/stages/results.py
    outs:
      - reports/index.html
      # Users keep files of their own in these two.
      - reports/tables:
          persist: true
      - reports/figures:
          persist: true
      - reports/curves.csv:
          cache: false
    metrics:
      - reports/metrics.json:
          cache: false

  # Its outs are files, since DVC would clear a folder, in which users keep their manuscript.
  paper:
    foreach: ${report.paper}
    do:
      cmd: python -m pipeline.stages.paper ${key}
      params: ["report.paper.${key}", models, corpora, finetune, surprisal, words.models]
      deps: [data/results, data/.scores, pipeline/paper, pipeline/report, pipeline/scoring,
             pipeline/stages/paper.py, pipeline/stages/results.py]
      outs:
        - "reports/paper/${key}.pdf": {persist: true}
        - "reports/paper/${key}.svg": {persist: true}
        - "reports/paper/${key}.tex": {persist: true}

plots:
  - reports/curves.csv:
      template: pipeline/report/dvc_plot.json
      x: layer
      y: value
