"""A link to every table, and to what was made for the paper."""

from collections.abc import Collection, Iterable

from pipeline.report.blocks import Note, Section, Table

_TABLES = {
    "probes": "Every score of every probe, baseline and control, by layer.",
    "best_layers": "The chosen layer, its score, and its margin over the best baseline.",
    "chosen_scores": "The chosen layers in AUROC or macro-F1, where findings quote that.",
    "span_scores": "The chosen layers in span F1.",
    "comparisons": "Every paired test between two probes or two models.",
    "conditional": "What each layer adds to what is given.",
    "layer_sensitivity": "How much the MLP's gain depends on the layer.",
    "clustering": "NMI with and without the MLP.",
    "transfer": "Probes tested on other corpora.",
    "examples": "A few test examples of each task.",
    "confusion": "How many test examples of each label got each answer.",
    "errors": "Each linear probe's worst errors, up to 1,000.",
    "trees": "A few predicted trees, beside the gold ones.",
    "similarity": "Each two layers under each measure, and any noise floors.",
    "finetune": "Every score of each tuned model and its baselines.",
    "finetune_summary": "Each tuned model's score beside its baselines.",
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


def files_section(tables: Iterable[Table], paper: Collection[str]) -> Section:
    """Offers each table that has a row, and each entry under `report.paper`."""
    text = (
        "The CSV files hold each score to eight significant digits, and as a fraction where this "
        "page has a percentage. The LaTeX files round as the page does. For a figure or table "
        "that is ready for a paper, name it under `report.paper`."
    )
    section = Section("Files", [text], columns=True)
    for name in paper:
        links = {"PDF": "pdf", "SVG": "svg", "LaTeX": "tex"}
        files = {title: f"generated/paper/{name}.{suffix}" for title, suffix in links.items()}
        section.blocks.append(Note("For the paper.", term=name, files=files))
    for table in sorted(tables, key=lambda table: table.name):
        if table.cells.empty:
            continue
        name = table.name
        files = {"CSV": f"generated/tables/{name}.csv", "LaTeX": f"generated/tables/{name}.tex"}
        # Tables that only a section makes are named after a model, which the page can hide.
        description = _TABLES.get(name, table.caption)
        section.blocks.append(Note(description, table.models, term=name, files=files))
    return section
