"""What was run: the table of models, and a methods section that a paper can draw on."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from pipeline.report.blocks import Section, Table
from pipeline.report.inputs import StudyResults
from pipeline.tasks.names import SENTEVAL_TASKS
from pipeline.version import __version__


def model_table(study: StudyResults) -> pd.DataFrame:
    def origin(card: dict[str, Any]) -> str:
        if card["tuned_from"]:
            return f"tuned from {card['tuned_from']}"
        return "random weights" if card["random_twin_of"] else card["hub_id"] or "a local folder"

    rows = [
        (
            name,
            origin(card),
            card["revision"],
            card["architecture"],
            card["layers"],
            card["width"],
            card["weights_sha256"][:16],
        )
        for name, card in study.cards().items()
    ]
    return pd.DataFrame(
        rows, columns="model source revision architecture layers width weights_sha256".split()
    )


def methods_section(study: StudyResults, models: pd.DataFrame, draws: int) -> Section:
    return Section(
        "What was run", list(_paragraphs(study, draws)), [Table("models", "The models", models)]
    )


def _paragraphs(study: StudyResults, draws: int) -> Iterator[str]:
    abouts = [stored.about for stored in study.probes.values()]
    others = [stored.about for stored in (*study.finetune.values(), *study.surprisal.values())]
    libraries = {
        entry
        for about in [*(a["dump"] for a in abouts), *others]
        for entry in about["libraries"].items()
    }
    yield (
        f"Layerscope {__version__}, with "
        f"{', '.join(' '.join(entry) for entry in sorted(libraries))}."
    )
    for source in study.sources():
        credit = "; ".join(filter(None, [source["citation"], source["licence"]]))
        size = f", {source['sentences']:,} sentences" if source.get("sentences") else ""
        yield " ".join(
            [f"Data: {source['title']}{f' ({credit})' if credit else ''}{size}.", *source["notes"]]
        )
    if abouts:
        yield from _probing(abouts, draws)
    if study.similarity:
        yield (
            "RSA, SVCCA (Raghu et al. 2017) and PWCCA (Morcos et al. 2018) follow Sarti 2020; "
            "CKA is linear, with the unbiased estimator."
        )


def _probing(abouts: list[dict[str, Any]], draws: int) -> Iterator[str]:
    settings, dumps = abouts[0]["settings"], [about["dump"] for about in abouts]
    training = settings["training"]
    yield (
        "Layer 0 is the embedding output. "
        + "Where a model ends in a norm, its last layer is taken after it. "
        * any(d["model"]["final_norm"] for d in dumps)
        + "Causal models were given their BOS token. " * any(dump["added_bos"] for dump in dumps)
        + f"Models ran in {dumps[0]['precision']}. "
        + "The SentEval tasks follow Conneau et al. 2018."
        * any(task["name"] in SENTEVAL_TASKS for about in abouts for task in about["tasks"])
    )
    adam = (
        f"trained by Adam (rate {training['rate']:g}, batch {training['batch']}, at most "
        f"{training['max_epochs']} epochs, dev checked every {training['check_every']:g} epochs, "
        f"patience {training['patience']}) with seeds {', '.join(map(str, settings['seeds']))}"
    )
    if settings["protocol"] == "paper":
        probes = f"Probes follow the protocol of Zhou et al. 2024: raw vectors, {adam}."
    else:
        penalties = ", ".join(f"{penalty:g}" for penalty in settings["l2"])
        probes = (
            "Features were standardised on train. Linear probes were solved to their optimum, "
            f"which no seed changes, with the L2 penalty chosen on dev from {penalties}."
        )
    if any(about["settings"]["mlp"] for about in abouts):
        probes += (
            f" The MLP probe is P(MLP(h) + h) (Zhou et al. 2024), with {training['width']} "
            f"{training['activation']} units and dropout {training['dropout']:g}, {adam}."
        )
    if training["head_width"]:
        probes += (
            f" Every head has a hidden layer of {training['head_width']} units, and is "
            "trained by Adam."
        )
    yield probes
    checks = {
        f"Scores pool the test rows of {settings['folds']} grouped folds.": settings["folds"],
        "Control tasks follow Hewitt and Liang 2019.": settings["controls"],
        "Online code length follows Voita and Titov 2020.": settings["code_length"],
        "Structural probes follow Hewitt and Manning 2019.": any(
            task["kind"] == "distance" for about in abouts for task in about["tasks"]
        ),
    }
    yield " ".join(
        [
            f"Intervals are 95% percentile intervals from {draws:,} bootstrap draws of test "
            "sentences and seeds. Paired tests use the same draws, corrected by "
            "Benjamini-Hochberg over each task × layer grid. The best layer is chosen on dev. "
            "The information estimate follows Pimentel et al. 2020.",
            *(sentence for sentence, applies in checks.items() if applies),
        ]
    )
