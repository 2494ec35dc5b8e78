version: 1
title: "UD English EWT"
licence: "CC BY-SA 4.0"
citation: "Silveira et al. 2014"
url: https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/15d613d8447b3478787d4c278730a1e48a945efb
mirror: ud_en_ewt
files:
  - {path: en_ewt-ud-train.conllu, split: train, sha256: 3fb78e2b55482c8ee00caa653af436c88c9e5bc9a73ce26e4ae3ddc79d2b7e7b}
  - {path: en_ewt-ud-dev.conllu, split: dev, sha256: 531a54ff90d6ab12201c5a50c3e78e6ddac4de69abc4bce5d275d3cd29efe2b6}
  - {path: en_ewt-ud-test.conllu, split: test, sha256: e266e515a0a7547657ed3d90d9ba46487d6bd251f27ad4269d4e8a427c8555cd}
