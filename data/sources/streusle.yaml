version: 1
title: "STREUSLE supersenses (its dev file as train, and its test file)"
licence: "CC BY-SA 4.0"
citation: "Schneider and Smith 2015; Schneider et al. 2018"
url: https://raw.githubusercontent.com/nert-nlp/streusle/9eb4fa91fce7edc28dcfb3761a81dbbd473de9a9
mirror: streusle
# Probes are trained on the dev file, so that the official test split is kept.
files:
  - {path: dev/streusle.ud_dev.conllulex, mirror: streusle.ud_dev.conllulex, split: train, sha256: ef5e72648b9c3673abeb15c4641a68f849e1d652bad3a6b15cca73124b1e5d46}
  - {path: test/streusle.ud_test.conllulex, mirror: streusle.ud_test.conllulex, split: test, sha256: 7d159c49a015214944eab3acbfe7b0aefaa112e0928500a3dada7a4cc1048a18}
