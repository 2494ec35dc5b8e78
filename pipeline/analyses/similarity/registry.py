"""The measures of similarity."""

from typing import TYPE_CHECKING

from pipeline.registry import Registry

if TYPE_CHECKING:
    from pipeline.analyses.similarity.compute.layer import Measure

MEASURES: Registry["Measure"] = Registry(
    "pipeline.analyses.similarity.compute",
    {
        "rsa": "rsa:MEASURE",
        "svcca": "svcca:MEASURE",
        "pwcca": "pwcca:MEASURE",
        "cka": "cka:MEASURE",
        "mutual_knn": "mutual_knn:MEASURE",
        "procrustes": "procrustes:MEASURE",
    },
)
