version: 1
title: TextComplexityDE
licence: MIT
citation: "Naderi et al. 2019"
url: https://raw.githubusercontent.com/babaknaderi/TextComplexityDE/663b0cdbf9b770ca60e143ecb791793d4b879067/TextComplexityDE19
mirror: textcomplexity_de
options: {encoding: cp1252, label_columns: [MOS_Complexity], document_column: Article_ID, language: de}
files:
  - {path: ratings.csv, sha256: 191da27ff56f6c1f26a9db6939f400c53ef902a5d2e0e358364ce70bc284d75c}
