"""The names of the built-in tasks."""

_FAMILIES = {
    "surface": ("SentLen", "WC"),
    "syntactic": ("TreeDepth", "TopConst", "BShift"),
    "semantic": ("Tense", "SubjNum", "ObjNum", "SOMO", "CoordInv"),
}
FAMILY_OF = {task: family for family, tasks in _FAMILIES.items() for task in tasks}
SENTEVAL_TASKS = tuple(FAMILY_OF)
PROFILE_TASKS = (
    "length",
    "parse_depth",
    "mean_link",
    "longest_link",
    "verbal_heads",
    "subordination",
    "lexical_density",
)
