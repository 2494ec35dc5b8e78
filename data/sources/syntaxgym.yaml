# A file without a checksum is pinned by the commit in the URL alone.
version: 1
title: "SyntaxGym test suites"
licence: MIT
citation: "Hu et al. 2020"
url: https://raw.githubusercontent.com/cpllab/syntactic-generalization/43f1f86b746254406dafc89bd17b9d4976607ef6/test_suites/json
mirror: syntaxgym
files:
  - {path: center_embed.json, sha256: cc8b60e34eff4ec723a295d0378af07cceaf9bdccddd5a9508a1284e40d3390c}
  - {path: center_embed_mod.json}
  - {path: cleft.json, sha256: b6e19bedec743fc8af079638d145e4af224efa4d671e403d2d7ff4a395d10713}
  - {path: cleft_modifier.json}
  - {path: fgd-embed3.json}
  - {path: fgd-embed4.json}
  - {path: fgd_hierarchy.json, sha256: ed5ddf73c04fc0bf577f6fcd4aef62b660b01c4fecb5b69216b1164128924693}
  - {path: fgd_object.json}
  - {path: fgd_pp.json}
  - {path: fgd_subject.json}
  - {path: mvrr.json, sha256: 5201adc7f9019caffc0bc54ca2d71db601f187d5a0dce55df0e90fd5592b2581}
  - {path: mvrr_mod.json, sha256: e6f7cea18cd1b5d22faaae0f2f9a08fecab53665dfc2926fabb1c6841637d2d2}
  - {path: nn-nv-rpl.json}
  - {path: npi_orc_any.json}
  - {path: npi_orc_ever.json}
  - {path: npi_src_any.json}
  - {path: npi_src_ever.json}
  - {path: npz_ambig.json, sha256: 2b46dd51f5985e62527e59e7f536656e28f462e33de9e3459cd635f73d5ca5e3}
  - {path: npz_ambig_mod.json, sha256: 3cac79834de52d9cc4ff9b3ab0c8c8160cd9d602f1be2e503b6b622a4a2a582a}
  - {path: npz_obj.json, sha256: 6852eddee888fce984dbe7734f90bfccd185e8b4d11affb8141434d5362b5cb6}
  - {path: npz_obj_mod.json, sha256: 2c7d32dbf0167750510b6d7c30788665537210246024b30d9aa6545228ecb3bc}
  - {path: number_orc.json}
  - {path: number_prep.json, sha256: 5c6a54fa244df2962b0700a2a6d6e03b8c0db8a1482cccfe64d16d01f8b3eeca}
  - {path: number_src.json}
  - {path: reflexive_orc_fem.json}
  - {path: reflexive_orc_masc.json}
  - {path: reflexive_prep_fem.json}
  - {path: reflexive_prep_masc.json}
  - {path: reflexive_src_fem.json}
  - {path: reflexive_src_masc.json}
  - {path: subordination.json}
  - {path: subordination_orc-orc.json}
  - {path: subordination_pp-pp.json}
  - {path: subordination_src-src.json}
