version: 1
title: "Universal NER English EWT (its dev file as train, and its test file)"
licence: "CC BY-SA 4.0"
citation: "Mayhew et al. 2024"
url: https://raw.githubusercontent.com/UniversalNER/UNER_English-EWT/8ed072de2fd24022cc62458997fe96a8fe191ea4
mirror: uner_en_ewt
options: {format: columns}
# Probes are trained on the dev file, so that the official test split is kept.
files:
  - {path: en_ewt-ud-dev.iob2, split: train, sha256: 0cafd881cf31d39897b6d588420fab8fbbe4423d271725c59921ac9dd49c0713}
  - {path: en_ewt-ud-test.iob2, split: test, sha256: 821ad826d5f503ac03b4edc3fbc2174f21fbb005ec25863caf2051c434616d6e}
