version: 1
title: "SentEval probing tasks"
licence: BSD
citation: "Conneau et al. 2018"
url: https://raw.githubusercontent.com/facebookresearch/SentEval/5d6dc117d1ac30357ddaeb7347fb5684e9b87015/data/probing
mirror: senteval
options: {format: senteval}
files:
  - {path: bigram_shift.txt, git_blob: 1226c0467bd342c92132dd2fd26e54b7bd066bd7}
  - {path: coordination_inversion.txt, git_blob: 281888217fd1ed7faef2c63c5350d2ff1b8e64ce}
  - {path: obj_number.txt, git_blob: c5a6f758f2293d0ed0774de327ff8199322d12ee}
  - {path: odd_man_out.txt, git_blob: ca1ec154df17e366330c542b48bdca5cfa65bf1c}
  - {path: past_present.txt, git_blob: d11394b28383bb1a8148670e33d39e5fcd326b16}
  - {path: sentence_length.txt, git_blob: 9799e50a7579b5b60294b708cedc063aea16f0be}
  - {path: subj_number.txt, git_blob: dee5770953ad194ceafc68106bd9c071986c6d2a}
  - {path: top_constituents.txt, git_blob: 1d00fe9b16f71303af7f0471fa028077f742d8b0}
  - {path: tree_depth.txt, git_blob: 91567ad524de360c38105afc39d29fb7ef6b5eb8}
  - {path: word_content.txt, git_blob: 596d6fc7c624a989342f5aef2fa035d0d84f65b7}
