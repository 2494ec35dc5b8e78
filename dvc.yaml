# Each stage lists the code that it imports, and a test holds these lists to the imports.
stages:
  # Every other stage is downstream of this one, which checks the params before anything is cleared.
  locate:
    cmd: python -m pipeline.stages.locate
    params: [models, corpora, finetune, surprisal, embed, similarity.pooling]
    deps:
      - data/links
      - pipeline/errors.py
      - pipeline/models/settings.py
      - pipeline/models/sources.py
      - pipeline/runtime/fingerprint.py
      - pipeline/runtime/shards.py
      - pipeline/schema.py
      - pipeline/stages/layout.py
      - pipeline/stages/locate.py
      - pipeline/stages/params.py
      - pipeline/stages/runner.py
      - pipeline/store/folder.py
      - pipeline/store/pins.py
      - pipeline/store/written.py
    outs:
      - data/pins:
          persist: true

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
        - pipeline/errors.py
        - pipeline/runtime/batches.py
        - pipeline/runtime/fingerprint.py
        - pipeline/runtime/shards.py
        - pipeline/schema.py
        - pipeline/stages/layout.py
        - pipeline/stages/params.py
        - pipeline/stages/prepare.py
        - pipeline/stages/runner.py
        - pipeline/store/corpus.py
        - pipeline/store/folder.py
      outs:
        - data/corpora/${key}

  tasks:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.stages.tasks ${key}
      params: [tasks]
      deps:
        - data/corpora/${key}
        - pipeline/corpora/labels.py
        - pipeline/corpora/sentence.py
        - pipeline/corpora/splits.py
        - pipeline/corpora/trees.py
        - pipeline/errors.py
        - pipeline/runtime/batches.py
        - pipeline/runtime/fingerprint.py
        - pipeline/runtime/shards.py
        - pipeline/schema.py
        - pipeline/stages/layout.py
        - pipeline/stages/params.py
        - pipeline/stages/runner.py
        - pipeline/stages/tasks.py
        - pipeline/store/corpus.py
        - pipeline/store/folder.py
        - pipeline/store/labels.py
        - pipeline/store/texts.py
        - pipeline/tasks
      outs:
        - data/texts/${key}
        - data/labels/${key}

  word_tasks:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.stages.word_tasks ${key}
      params: [words]
      deps:
        - data/corpora/${key}
        - pipeline/corpora/labels.py
        - pipeline/corpora/sentence.py
        - pipeline/corpora/splits.py
        - pipeline/errors.py
        - pipeline/runtime/batches.py
        - pipeline/runtime/fingerprint.py
        - pipeline/runtime/shards.py
        - pipeline/schema.py
        - pipeline/stages/layout.py
        - pipeline/stages/params.py
        - pipeline/stages/runner.py
        - pipeline/stages/word_tasks.py
        - pipeline/store/corpus.py
        - pipeline/store/folder.py
        - pipeline/store/labels.py
        - pipeline/store/texts.py
        - pipeline/tasks/dependencies.py
        - pipeline/tasks/labelled.py
        - pipeline/tasks/names.py
        - pipeline/tasks/settings.py
        - pipeline/tasks/spool.py
        - pipeline/tasks/task.py
        - pipeline/tasks/word_tasks.py
      outs:
        - data/texts/${key}.words
        - data/labels/${key}.words

  model:
    foreach: ${models}
    do:
      cmd: python -m pipeline.stages.model ${key}
      params:
        - models.${key}
      deps:
        - data/pins/${key}.json
        - pipeline/errors.py
        - pipeline/models/card.py
        - pipeline/models/loading.py
        - pipeline/models/settings.py
        - pipeline/models/sources.py
        - pipeline/runtime/fingerprint.py
        - pipeline/runtime/shards.py
        - pipeline/schema.py
        - pipeline/stages/layout.py
        - pipeline/stages/model.py
        - pipeline/stages/params.py
        - pipeline/stages/runner.py
        - pipeline/store/folder.py
        - pipeline/store/model.py
        - pipeline/store/pins.py
        - pipeline/store/written.py
      outs:
        - data/models/${key}

  finetune:
    foreach: ${finetune}
    do:
      cmd: python -m pipeline.stages.finetune ${key}
      params:
        - finetune.${key}
      deps:
        - data/models/${item.base}
        - ${item.source}
        - data/pins/finetune.${key}.json
        - pipeline/corpora
        - pipeline/errors.py
        - pipeline/finetune
        - pipeline/models/card.py
        - pipeline/models/fast_kernels.py
        - pipeline/models/language_model.py
        - pipeline/models/loading.py
        - pipeline/models/packing.py
        - pipeline/models/settings.py
        - pipeline/models/sites.py
        - pipeline/models/sources.py
        - pipeline/models/tokenizing.py
        - pipeline/probes/baselines.py
        - pipeline/probes/data.py
        - pipeline/probes/folds.py
        - pipeline/probes/outcome.py
        - pipeline/runtime/batches.py
        - pipeline/runtime/device.py
        - pipeline/runtime/fingerprint.py
        - pipeline/runtime/progress.py
        - pipeline/runtime/settings.py
        - pipeline/runtime/shards.py
        - pipeline/schema.py
        - pipeline/stages/finetune.py
        - pipeline/stages/layout.py
        - pipeline/stages/params.py
        - pipeline/stages/runner.py
        - pipeline/store/folder.py
        - pipeline/store/model.py
        - pipeline/store/results.py
        - pipeline/store/tuned.py
        - pipeline/store/written.py
        - pipeline/tasks/dependencies.py
        - pipeline/tasks/labelled.py
        - pipeline/tasks/names.py
        - pipeline/tasks/settings.py
        - pipeline/tasks/spool.py
        - pipeline/tasks/task.py
        - pipeline/tasks/word_tasks.py
      outs:
        - data/models/${key}
        - data/results/finetune/${key}

  tokenize: &tokenize
    matrix: &each_model
      model: ${models}
      corpus: ${corpora}
    cmd: python -m pipeline.stages.tokenize ${item.model} ${item.corpus}
    params: [tokenize]
    deps:
      - data/models/${item.model}
      - data/texts/${item.corpus}
      - pipeline/errors.py
      - pipeline/models/card.py
      - pipeline/models/settings.py
      - pipeline/models/tokenizing.py
      - pipeline/runtime/batches.py
      - pipeline/runtime/fingerprint.py
      - pipeline/runtime/shards.py
      - pipeline/schema.py
      - pipeline/stages/layout.py
      - pipeline/stages/params.py
      - pipeline/stages/runner.py
      - pipeline/stages/tokenize.py
      - pipeline/store/folder.py
      - pipeline/store/model.py
      - pipeline/store/texts.py
      - pipeline/store/tokens.py
      - pipeline/store/written.py
    outs:
      - data/tokens/${item.corpus}/${item.model}

  embed: &embed
    matrix: *each_model
    cmd: python -m pipeline.stages.embed ${item.model} ${item.corpus}
    params: [embed, similarity.pooling]
    deps:
      - data/models/${item.model}
      - data/texts/${item.corpus}
      - data/tokens/${item.corpus}/${item.model}
      - pipeline/errors.py
      - pipeline/models
      - pipeline/runtime
      - pipeline/schema.py
      - pipeline/stages/embed.py
      - pipeline/stages/embed_job.py
      - pipeline/stages/layout.py
      - pipeline/stages/params.py
      - pipeline/stages/runner.py
      - pipeline/store/embeddings.py
      - pipeline/store/folder.py
      - pipeline/store/model.py
      - pipeline/store/texts.py
      - pipeline/store/tokens.py
      - pipeline/store/written.py
    outs:
      - data/embeddings/${item.corpus}/${item.model}

  probe: &probe
    matrix: *each_model
    cmd: python -m pipeline.stages.probe ${item.model} ${item.corpus}
    params: [probe]
    deps:
      - data/embeddings/${item.corpus}/${item.model}
      - data/labels/${item.corpus}
      - pipeline/corpora/sentence.py
      - pipeline/corpora/splits.py
      - pipeline/errors.py
      - pipeline/probes
      - pipeline/runtime
      - pipeline/schema.py
      - pipeline/stages/layout.py
      - pipeline/stages/params.py
      - pipeline/stages/probe.py
      - pipeline/stages/probe_job.py
      - pipeline/stages/runner.py
      - pipeline/store/embeddings.py
      - pipeline/store/folder.py
      - pipeline/store/labels.py
      - pipeline/store/results.py
      - pipeline/store/written.py
      - pipeline/tasks/controls.py
      - pipeline/tasks/names.py
      - pipeline/tasks/task.py
    outs:
      - data/results/probes/${item.corpus}/${item.model}

  # A tuned model goes through the same three stages.
  tokenize_tuned:
    <<: *tokenize
    matrix: &each_tuned_model
      model: ${finetune}
      corpus: ${corpora}
  embed_tuned:
    <<: *embed
    matrix: *each_tuned_model
  probe_tuned:
    <<: *probe
    matrix: *each_tuned_model

  tokenize_words:
    matrix: &each_word_model
      model: ${words.models}
      corpus: ${corpora}
    cmd: python -m pipeline.stages.tokenize ${item.model} ${item.corpus} word
    params: [tokenize]
    deps:
      - data/models/${item.model}
      - data/texts/${item.corpus}.words
      - pipeline/errors.py
      - pipeline/models/card.py
      - pipeline/models/settings.py
      - pipeline/models/tokenizing.py
      - pipeline/runtime/batches.py
      - pipeline/runtime/fingerprint.py
      - pipeline/runtime/shards.py
      - pipeline/schema.py
      - pipeline/stages/layout.py
      - pipeline/stages/params.py
      - pipeline/stages/runner.py
      - pipeline/stages/tokenize.py
      - pipeline/store/folder.py
      - pipeline/store/model.py
      - pipeline/store/texts.py
      - pipeline/store/tokens.py
      - pipeline/store/written.py
    outs:
      - data/tokens/${item.corpus}/${item.model}.words

  embed_words:
    matrix: *each_word_model
    cmd: python -m pipeline.stages.embed ${item.model} ${item.corpus} word
    params: [embed.dtype, embed.precision, embed.parquet, words.subword]
    deps:
      - data/models/${item.model}
      - data/texts/${item.corpus}.words
      - data/tokens/${item.corpus}/${item.model}.words
      - pipeline/errors.py
      - pipeline/models
      - pipeline/runtime
      - pipeline/schema.py
      - pipeline/stages/embed.py
      - pipeline/stages/embed_job.py
      - pipeline/stages/layout.py
      - pipeline/stages/params.py
      - pipeline/stages/runner.py
      - pipeline/store/embeddings.py
      - pipeline/store/folder.py
      - pipeline/store/model.py
      - pipeline/store/texts.py
      - pipeline/store/tokens.py
      - pipeline/store/written.py
    outs:
      - data/embeddings/${item.corpus}/${item.model}.words

  probe_words:
    matrix: *each_word_model
    cmd: python -m pipeline.stages.probe ${item.model} ${item.corpus} word
    params:
      - probe.seeds
      - probe.protocol
      - probe.l2
      - probe.training
      - probe.folds
      - probe.baselines
      - probe.controls
      - probe.code_length
      - words.mlp
      - words.structural_rank
    deps:
      - data/embeddings/${item.corpus}/${item.model}.words
      - data/labels/${item.corpus}.words
      - pipeline/corpora/sentence.py
      - pipeline/corpora/splits.py
      - pipeline/errors.py
      - pipeline/probes
      - pipeline/runtime
      - pipeline/schema.py
      - pipeline/stages/layout.py
      - pipeline/stages/params.py
      - pipeline/stages/probe.py
      - pipeline/stages/probe_job.py
      - pipeline/stages/runner.py
      - pipeline/store/embeddings.py
      - pipeline/store/folder.py
      - pipeline/store/labels.py
      - pipeline/store/results.py
      - pipeline/store/written.py
      - pipeline/tasks/controls.py
      - pipeline/tasks/names.py
      - pipeline/tasks/task.py
    outs:
      - data/results/probes/${item.corpus}/${item.model}.words

  similarity:
    foreach: ${corpora}
    do:
      cmd: python -m pipeline.stages.similarity ${key}
      params: [similarity, models, finetune, words.models]
      deps:
        - data/embeddings/${key}
        - data/labels/${key}/natural.parquet
        - data/labels/${key}.words/natural.parquet
        - pipeline/corpora/sentence.py
        - pipeline/corpora/splits.py
        - pipeline/errors.py
        - pipeline/runtime/device.py
        - pipeline/runtime/fingerprint.py
        - pipeline/runtime/progress.py
        - pipeline/runtime/settings.py
        - pipeline/runtime/shards.py
        - pipeline/schema.py
        - pipeline/similarity
        - pipeline/stages/layout.py
        - pipeline/stages/params.py
        - pipeline/stages/runner.py
        - pipeline/stages/similarity.py
        - pipeline/store/embeddings.py
        - pipeline/store/folder.py
        - pipeline/store/labels.py
        - pipeline/store/results.py
        - pipeline/store/written.py
        - pipeline/tasks/task.py
      outs:
        - data/results/similarity/${key}

  surprisal:
    foreach: ${surprisal}
    do:
      cmd: python -m pipeline.stages.surprisal ${key}
      params:
        - surprisal.${key}
      deps:
        - data/models/${item.model}
        - ${item.source}
        - data/pins/surprisal.${key}.json
        - pipeline/corpora
        - pipeline/errors.py
        - pipeline/finetune/examples.py
        - pipeline/finetune/network.py
        - pipeline/finetune/prediction.py
        - pipeline/finetune/settings.py
        - pipeline/models/card.py
        - pipeline/models/fast_kernels.py
        - pipeline/models/language_model.py
        - pipeline/models/loading.py
        - pipeline/models/packing.py
        - pipeline/models/settings.py
        - pipeline/models/sites.py
        - pipeline/models/sources.py
        - pipeline/models/tokenizing.py
        - pipeline/runtime/batches.py
        - pipeline/runtime/device.py
        - pipeline/runtime/fingerprint.py
        - pipeline/runtime/progress.py
        - pipeline/runtime/settings.py
        - pipeline/runtime/shards.py
        - pipeline/schema.py
        - pipeline/stages/layout.py
        - pipeline/stages/params.py
        - pipeline/stages/runner.py
        - pipeline/stages/surprisal.py
        - pipeline/store/folder.py
        - pipeline/store/model.py
        - pipeline/store/results.py
        - pipeline/store/tuned.py
        - pipeline/store/written.py
        - pipeline/surprisal
        - pipeline/tasks/dependencies.py
        - pipeline/tasks/labelled.py
        - pipeline/tasks/names.py
        - pipeline/tasks/settings.py
        - pipeline/tasks/spool.py
        - pipeline/tasks/task.py
        - pipeline/tasks/word_tasks.py
      outs:
        - data/results/surprisal/${key}

  report:
    cmd: python -m pipeline.stages.report
    params: [report, models, corpora, finetune, surprisal, words.models]
    deps:
      - data/results
      - pipeline/errors.py
      - pipeline/report
      - pipeline/runtime/fingerprint.py
      - pipeline/runtime/shards.py
      - pipeline/schema.py
      - pipeline/similarity/columns.py
      - pipeline/stages/layout.py
      - pipeline/stages/params.py
      - pipeline/stages/report.py
      - pipeline/stages/runner.py
      - pipeline/stats
      - pipeline/store/folder.py
      - pipeline/store/results.py
      - pipeline/store/written.py
      - pipeline/tasks/names.py
      - pipeline/version.py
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

plots:
  - reports/curves.csv:
      template: pipeline/report/dvc_plot.json
      x: layer
      y: value
