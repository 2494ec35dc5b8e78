"""The measures that `similarity.measures` can name, beside a user's own `module:attribute`."""

from typing import Any

from pipeline.registry import Registry

# Each entry is a `compute.layer.Measure`, which is not imported here as it needs torch.
MEASURES: Registry[Any] = Registry(
    "pipeline.analyses.similarity.compute",
    {
        "rsa": "rsa:MEASURE",
        "svcca": "svcca:MEASURE",
        "pwcca": "pwcca:MEASURE",
        "cka": "cka:MEASURE",
        "mutual_knn": "mutual_knn:MEASURE",
        "procrustes": "procrustes:MEASURE",
    },
    instance_of="layer:Measure",
    # A measure's figure is called <corpus>_<unit>_<measure>, and other figures end in these.
    reserved=("similarity", "drift", "geometry"),
)
