version: 1
title: "UD French GSD (dev and test)"
licence: "CC BY-SA 4.0"
citation: "Guillaume et al. 2019"
url: https://raw.githubusercontent.com/UniversalDependencies/UD_French-GSD/830e2782304af08b3cc1c9250475343e04274d81
mirror: ud_fr_gsd
options: {language: fr}
files:
  - {path: fr_gsd-ud-dev.conllu, split: dev, sha256: 3e7531b645e5bd6fe37bb619cdd8292e87f5937e64cd8627b4094324eb830e6b}
  - {path: fr_gsd-ud-test.conllu, split: test, sha256: 5d1743c7a9ce2908943d4a430ed9a77755e2a8d7e32d42ee0f1d6a0b528f0be8}
