"""The columns of a stored similarity table."""

SIMILARITY_KEYS = "unit pooling condition measure model_a layer_a model_b layer_b".split()
SIMILARITY_COLUMNS = [*SIMILARITY_KEYS, "value", "reason", "rows"]
