"""Estimates the work of probing, as float32 operations, for `layerscope plan`.

The constants are those of a typical run. They are rough, and so is the estimate.
"""

from pipeline.analyses.probing.settings import TOKEN_KINDS, ProbeSettings
from pipeline.stats.splitting.folds import MIN_TEST_ROWS, OUTER_FOLDS
from pipeline.stats.splitting.splits import SHARES
from pipeline.tasks.task import Task

_SOLVER_ITERATIONS = 80
_EPOCHS = 12
_STRUCTURAL_RANK = 128
# With fewer outputs than this, reading the features costs more than multiplying them.
_MIN_OUTPUTS = 4
# An MLP that is trained beside an exact linear probe does its operations this many times faster.
_BRANCH_SPEED = 2.5
# A token probe reads the tokens this often, and reading a number costs as much as these operations.
_TOKEN_PASSES = 45
_OPERATIONS_PER_READ = 25


def probe_operations(task: Task, width: int, settings: ProbeSettings) -> float:
    """Estimates the operations of all the probes of one task at one layer of this width."""
    rounds = max(1, _expected_folds(task, settings))
    train_values = SHARES["train"] * len(task.examples) * width * rounds
    adam_passes = min(_EPOCHS, settings.adam.max_epochs) * len(settings.seeds)
    if task.kind in ("distance", "depth"):
        return 4 * train_values * _STRUCTURAL_RANK * adam_passes / 3

    outputs = max(_MIN_OUTPUTS, len(task.columns))
    if task.kind == "classification":
        outputs = max(outputs, len({example.label for example in task.examples}))
    fits = 1
    if settings.controls:
        fits += 1
    if settings.code_length:
        fits += 1
    linear_passes = adam_passes if settings.protocol == "paper" else _SOLVER_ITERATIONS
    linear_operations = train_values * outputs * fits * linear_passes
    if not (settings.mlp or "mlp" in settings.kinds):
        return linear_operations

    mlp_operations = 4 * train_values * settings.adam.width * adam_passes * len(settings.adam.l2)
    if settings.exact:
        mlp_operations /= _BRANCH_SPEED
    return linear_operations + mlp_operations


def token_probe_operations(task: Task, values: float, settings: ProbeSettings) -> float:
    """Estimates those of its token probes, at a layer whose tokens hold this many numbers."""
    if task.kind != "classification":
        return 0
    fits = len(set(settings.kinds) & set(TOKEN_KINDS)) * (2 if settings.controls else 1)
    rounds = max(1, _expected_folds(task, settings))
    return SHARES["train"] * values * rounds * fits * _TOKEN_PASSES * _OPERATIONS_PER_READ


def _expected_folds(task: Task, settings: ProbeSettings) -> int:
    """Guesses from a task's size how many folds will test it. 0 means its own test split."""
    if settings.folds != "auto":
        return settings.folds
    test_rows = SHARES["test"] * len(task.examples)
    if "test" in task.made_splits and test_rows < MIN_TEST_ROWS:
        return OUTER_FOLDS
    return 0
