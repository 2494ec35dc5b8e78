version: 1
title: "BLiMP"
licence: "CC BY 4.0"
citation: "Warstadt et al. 2020"
url: https://raw.githubusercontent.com/alexwarstadt/blimp/3e56b06fcabca9b30822fc66435fca6b1aa40bb1
mirror: blimp
agreement:
  path: raw_results/summary/human_validation_summary.csv
  mirror: human_validation_summary.csv
  sha256: ea0e7c21de6b9df2fd8a94d0b175e84ea57627e4cbfa1fcba4ef8b3d0fba1b2d
files:
  - path: BLiMP.zip
    sha256: 172a1a714d72e72a89e8384dd531483f3d0f8a9aee3d33dccaf7992d8cecbb73
    members:
      - path: data/adjunct_island.jsonl
      - path: data/anaphor_gender_agreement.jsonl
      - path: data/anaphor_number_agreement.jsonl
      - path: data/animate_subject_passive.jsonl
      - path: data/animate_subject_trans.jsonl
      - path: data/causative.jsonl
      - path: data/complex_NP_island.jsonl
      - path: data/coordinate_structure_constraint_complex_left_branch.jsonl
      - path: data/coordinate_structure_constraint_object_extraction.jsonl
      - path: data/determiner_noun_agreement_1.jsonl
      - path: data/determiner_noun_agreement_2.jsonl
      - path: data/determiner_noun_agreement_irregular_1.jsonl
      - path: data/determiner_noun_agreement_irregular_2.jsonl
      - path: data/determiner_noun_agreement_with_adj_2.jsonl
      - path: data/determiner_noun_agreement_with_adj_irregular_1.jsonl
      - path: data/determiner_noun_agreement_with_adj_irregular_2.jsonl
      - path: data/determiner_noun_agreement_with_adjective_1.jsonl
      - path: data/distractor_agreement_relational_noun.jsonl
      - path: data/distractor_agreement_relative_clause.jsonl
      - path: data/drop_argument.jsonl
      - path: data/ellipsis_n_bar_1.jsonl
      - path: data/ellipsis_n_bar_2.jsonl
      - path: data/existential_there_object_raising.jsonl
      - path: data/existential_there_quantifiers_1.jsonl
      - path: data/existential_there_quantifiers_2.jsonl
      - path: data/existential_there_subject_raising.jsonl
      - path: data/expletive_it_object_raising.jsonl
      - path: data/inchoative.jsonl
      - path: data/intransitive.jsonl
      - path: data/irregular_past_participle_adjectives.jsonl
      - path: data/irregular_past_participle_verbs.jsonl
      - path: data/irregular_plural_subject_verb_agreement_1.jsonl
      - path: data/irregular_plural_subject_verb_agreement_2.jsonl
      - path: data/left_branch_island_echo_question.jsonl
      - path: data/left_branch_island_simple_question.jsonl
      - path: data/matrix_question_npi_licensor_present.jsonl
      - path: data/npi_present_1.jsonl
      - path: data/npi_present_2.jsonl
      - path: data/only_npi_licensor_present.jsonl
      - path: data/only_npi_scope.jsonl
      - path: data/passive_1.jsonl
      - path: data/passive_2.jsonl
      - path: data/principle_A_c_command.jsonl
      - path: data/principle_A_case_1.jsonl
      - path: data/principle_A_case_2.jsonl
      - path: data/principle_A_domain_1.jsonl
      - path: data/principle_A_domain_2.jsonl
      - path: data/principle_A_domain_3.jsonl
      - path: data/principle_A_reconstruction.jsonl
      - path: data/regular_plural_subject_verb_agreement_1.jsonl
      - path: data/regular_plural_subject_verb_agreement_2.jsonl
      - path: data/sentential_negation_npi_licensor_present.jsonl
      - path: data/sentential_negation_npi_scope.jsonl
      - path: data/sentential_subject_island.jsonl
      - path: data/superlative_quantifiers_1.jsonl
      - path: data/superlative_quantifiers_2.jsonl
      - path: data/tough_vs_raising_1.jsonl
      - path: data/tough_vs_raising_2.jsonl
      - path: data/transitive.jsonl
      - path: data/wh_island.jsonl
      - path: data/wh_questions_object_gap.jsonl
      - path: data/wh_questions_subject_gap.jsonl
      - path: data/wh_questions_subject_gap_long_distance.jsonl
      - path: data/wh_vs_that_no_gap.jsonl
      - path: data/wh_vs_that_no_gap_long_distance.jsonl
      - path: data/wh_vs_that_with_gap.jsonl
      - path: data/wh_vs_that_with_gap_long_distance.jsonl
