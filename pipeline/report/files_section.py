"""A link to every table, and to what was made for the paper."""

from collections.abc import Collection

from pipeline.report.blocks import Note, Section

_TABLES = {
    "probes": "Every score of every probe, baseline and control, by layer.",
    "best_layers": "The layer chosen on dev, its score, and its margin over the best baseline.",
    "chosen_scores": "The chosen layers in AUROC or macro-F1, where that chose them.",
    "span_scores": "The chosen layers in span F1.",
    "comparisons": "Every paired test between two probes or two models.",
    "conditional": "What each layer adds to what is given.",
    "layer_sensitivity": "How much the MLP's gain depends on the layer.",
    "clustering": "NMI with and without the MLP.",
    "transfer": "Probes tested on other corpora.",
    "examples": "A few test examples of each task.",
    "confusion": "How many test examples of each label got each answer.",
    "errors": "Each linear probe's errors, the most confident first.",
    "trees": "A few predicted trees, beside the gold ones.",
    "similarity": "Each two layers under each measure, and the noise floors.",
    "finetune": "Every score of each tuned model and its baselines.",
    "finetune_comparisons": "Paired tests between tuned models.",
    "suites": "The items of each suite that pass.",
    "regions": "The surprisal of each region and condition.",
    "perplexity": "Perplexity.",
    "reading_times": "The fit of surprisal to reading times.",
    "pairs": "Accuracy on minimal pairs, beside that of the token count.",
    "pair_probes": "Probes on minimal pairs, beside the model's behaviour.",
    "lens": "Each measure through the logit lens, by layer.",
    "lens_top": "Each layer's likeliest tokens.",
    "erasure": "The probes before and after erasure.",
    "interventions": "The effect of each erasure and steering.",
    "usage": "Where each concept is decodable, and where it is used.",
    "tasks": "The tasks and their sizes.",
    "models": "The models.",
    "warnings": "Reasons to doubt a number.",
}


def files_section(tables: Collection[str], paper: Collection[str]) -> Section:
    text = (
        "The CSV files hold scores as fractions, at full length. For a figure or table that is "
        "ready for a paper, name it under `report.paper`."
    )
    section = Section("Files", [text], columns=True)
    for name in paper:
        links = {"PDF": "pdf", "SVG": "svg", "LaTeX": "tex"}
        files = {title: f"generated/paper/{name}.{suffix}" for title, suffix in links.items()}
        section.blocks.append(Note("For the paper.", term=name, files=files))
    for name in sorted(tables):
        files = {"CSV": f"generated/tables/{name}.csv", "LaTeX": f"generated/tables/{name}.tex"}
        section.blocks.append(Note(_TABLES.get(name, ""), term=name, files=files))
    return section
