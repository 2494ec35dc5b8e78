"""The names of the built-in tasks."""

TASK_GROUPS = {
    "surface": ("SentLen", "WC"),
    "syntactic": ("TreeDepth", "TopConst", "BShift"),
    "semantic": ("Tense", "SubjNum", "ObjNum", "SOMO", "CoordInv"),
}
SENTEVAL_TASKS = tuple(task for tasks in TASK_GROUPS.values() for task in tasks)
PROFILE_TASKS = (
    "length",
    "parse_depth",
    "mean_link",
    "longest_link",
    "verbal_heads",
    "subordination",
    "lexical_density",
)
DISTANCE_TASK = "tree_distance"
DEPTH_TASK = "word_depth"
