"""The names of the built-in tasks, for code that needs them without importing the builders."""

# The ten tasks of Conneau et al. 2018, in the paper's order, each with its family.
FAMILY_OF = {
    "SentLen": "surface",
    "WC": "surface",
    "TreeDepth": "syntactic",
    "TopConst": "syntactic",
    "BShift": "syntactic",
    "Tense": "semantic",
    "SubjNum": "semantic",
    "ObjNum": "semantic",
    "SOMO": "semantic",
    "CoordInv": "semantic",
}
SENTEVAL_TASKS = tuple(FAMILY_OF)

# The regression tasks that `profile.py` defines.
PROFILE_TASKS = (
    "length",
    "parse_depth",
    "mean_link",
    "longest_link",
    "verbal_heads",
    "subordination",
    "lexical_density",
)
