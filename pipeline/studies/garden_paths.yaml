models:
  gpt2:
    source: openai-community/gpt2
corpora: {}
surprisal:
  published:
    model: gpt2
    source: data/sources/syntaxgym.yaml
    # The six garden-path suites; `all` runs the manifest's 34.
    suites: [npz_ambig, npz_ambig_mod, npz_obj, npz_obj_mod, mvrr, mvrr_mod]
    # As Hu et al. 2020 ran GPT-2.
    bos: false
    boundary: false
  with_bos:
    model: gpt2
    source: data/sources/syntaxgym.yaml
    suites: [npz_ambig, npz_ambig_mod, npz_obj, npz_obj_mod, mvrr, mvrr_mod]
    bos: true
    boundary: false
report:
  title: Garden paths
