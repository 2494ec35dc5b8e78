"""The options for dask-jobqueue: the user's `runtime.slurm`, with our defaults and safeguards."""

import math
import sys
from collections.abc import Mapping
from typing import Any

from pipeline.errors import InputError, warn
from pipeline.runtime.settings import RuntimeSettings

# Dask always starts an HTTP server, and checks no certificate there. So it gets no pages to serve,
# and a port that other machines cannot reach.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_NO_WORKER_DASHBOARD = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
_DASHBOARD_KEYS = ("dashboard", "dashboard_address", "jupyter")
_TLS_VALUES = {"security": (True,), "protocol": ("tls", "tls://")}

# A worker's default memory is a multiple of its model's weights, and some to spare.
_MEMORY_PER_MODEL_BYTE = 1.3
_SPARE_GB = 8
_MIN_GB = 16


def slurm_options(runtime: RuntimeSettings, model_bytes: int = 0) -> dict[str, Any]:
    """Returns the arguments of a SLURMCluster whose processes each take one shard at a time.

    Raises:
        InputError: If an option would turn TLS off.
    """
    memory_gb = max(_MIN_GB, _SPARE_GB + math.ceil(_MEMORY_PER_MODEL_BYTE * model_bytes / 1e9))
    defaults = {"cores": 1, "processes": 1, "memory": f"{memory_gb}GB", "python": sys.executable}
    options: dict[str, Any] = defaults | runtime.slurm
    _require_tls(options, "")
    # Dask would pause a worker whose model fills most of its memory, and never resume it.
    # Of two equal flags a worker takes the last, so the user can set a limit but no dashboard.
    worker_flags = ["--memory-limit", "0", *options.get("worker_extra_args", ())]
    worker_flags += _NO_WORKER_DASHBOARD
    return options | {
        # Dask sees one core a process, and so sends it one shard. Slurm still grants them all.
        "cores": options["processes"],
        "job_cpu": options.get("job_cpu", options["cores"]),
        "protocol": "tls://",
        "worker_extra_args": worker_flags,
        "scheduler_options": _scheduler_options(options.get("scheduler_options", {})),
    }


def _scheduler_options(asked: dict[str, Any]) -> dict[str, Any]:
    """Returns the user's options for the scheduler, without any that would open it to others."""
    # Jobs end at their walltime through no fault of a shard. `SlurmWorkers` counts those itself.
    options = {"allowed_failures": 1000} | asked
    _require_tls(options, "scheduler_options.")
    for key in _DASHBOARD_KEYS:
        if options.pop(key, None):
            warn(
                f"runtime.slurm.scheduler_options.{key} is ignored, because other users of the "
                "cluster could open those pages."
            )
    # The scheduler then inherits the cluster's.
    for key in _TLS_VALUES:
        options.pop(key, None)
    return options | NO_DASHBOARD


def _require_tls(options: Mapping[str, Any], prefix: str) -> None:
    """Refuses a `security` or `protocol` that asks for anything but TLS.

    Args:
        options: For the cluster or for its scheduler.
        prefix: Where they stand under `runtime.slurm`, for the message.
    """
    for key, allowed in _TLS_VALUES.items():
        if key in options and options[key] not in allowed:
            raise InputError(
                f"Remove `{prefix}{key}`. Workers always connect over TLS, with a certificate made "
                "for the run. Without it, anyone on the cluster could run code as you."
            )
