"""The sentences of the methods that say how each model's vectors were taken."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.errors import layers_named
from pipeline.models.settings import GIVEN
from pipeline.report.wording import listed
from pipeline.store.study_results import StudyResults
from pipeline.vectors.stored import RESIDUAL, DumpManifest

_TEMPLATES = {"chat": "inside its chat template", "raw": "as a finished prompt, with its markers"}
_SITES = {RESIDUAL: "residual stream", "attention": "attention output", "mlp": "MLP output"}
_POOLINGS = {
    "cls": "the vector of the special token that opens the input",
    "mean": "the mean over the text's own tokens, without those that the tokenizer or a template "
    "adds",
    "max": "each neuron's largest value over the text's own tokens",
    "last": "the vector of the text's own last token",
    "end": "the vector of the last token of the whole prompt",
}
# Of a word's subwords, or of a target's.
_SPAN_POOLINGS = {
    "mean": "the mean of",
    "max": "each neuron's maximum over",
    "first": "the first of",
    "last": "the last of",
}
_REASONS = {
    "targets": "the vectors are of target words",
    "head": "the tuned head reads that",
    "declared": "the model's sentence-transformers files declare that",
    "prompt": "a prompt is read where the model would go on writing",
    "cls": "the model has such a token and declares no pooling",
    "no cls": "the model has no cls token and declares no pooling",
}
_SPEAKERS = {
    "user": "the user's, and the assistant's turn was opened after it",
    "assistant": "the assistant's",
    "various": "not always the user's, nor always the assistant's",
}

# A dump, after the names of its model and its corpus.
_Named = tuple[str, str, DumpManifest]


def vector_sentences(study: StudyResults) -> Iterator[str]:
    """How the texts were read, which layers were probed, and how they were pooled."""
    dumps: list[_Named] = []
    probed: list[_Named] = []
    for place, results in study[PROBE_RESULTS].items():
        named = (place.model, place.corpus, results.manifest.dump)
        dumps.append(named)
        if results.manifest.tasks:
            probed.append(named)
    ran = _without_given(dumps)
    if len(ran) < len(dumps):
        yield "Given vectors were computed elsewhere, and their layers are numbered from 0."
    yield from _reading(ran)
    yield from _layers(ran, probed)
    yield from _poolings(ran, _without_given(probed))


def _without_given(dumps: list[_Named]) -> list[_Named]:
    return [
        (name, corpus, dump) for name, corpus, dump in dumps if dump.model.architecture != GIVEN
    ]


def _grouped(
    dumps: list[_Named], describe: Callable[[DumpManifest], str | None]
) -> Iterator[tuple[str, str]]:
    """Each description once, after the models that it holds for.

    A model's corpora are named only if the description does not hold on all of them.
    """
    all_corpora: dict[str, set[str]] = defaultdict(set)
    holders: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for model, corpus, dump in dumps:
        all_corpora[model].add(corpus)
        description = describe(dump)
        if description:
            holders[description][model].add(corpus)
    for description, corpora_by_model in holders.items():
        names = []
        for model, corpora in corpora_by_model.items():
            is_everywhere = corpora == all_corpora[model]
            names.append(model if is_everywhere else f"{model} (on {listed(sorted(corpora))})")
        yield listed(names), description


def _reading(ran: list[_Named]) -> Iterator[str]:
    precisions = {dump.precision for _, _, dump in ran}
    for models, precision in _grouped(ran, lambda dump: dump.precision):
        yield f"{models if len(precisions) > 1 else 'Models'} ran in {precision}."
    for models, token in _grouped(ran, lambda dump: "BOS token" if dump.added_bos else None):
        yield f"For {models}, the {token} was put before each text."
    for name, corpus, dump in ran:
        if dump.template:
            # Conversations go through the chat template even where plain texts do not.
            templates = {other.template for model, _, other in ran if model == name}
            where = f" of {corpus}" if len(templates) > 1 else ""
            read = _TEMPLATES.get(dump.template, f"inside the template {dump.template!r}")
            system = f", with the system prompt {dump.system!r}" if dump.system else ""
            if dump.system and dump.last_speaker:
                system += " unless the conversation had its own"
            yield f"{name} read each text{where} {read}{system}."
        if dump.chat_template_kwargs:
            arguments = (f"{key}={value!r}" for key, value in dump.chat_template_kwargs.items())
            yield f"The chat template of {name} was given {', '.join(arguments)}."
    for _, corpus, dump in ran:
        if dump.last_speaker:
            yield (
                f"Each conversation of {corpus} was read whole, and its last message is the text "
                f"that was pooled. That message is {_SPEAKERS[dump.last_speaker]}."
            )
        elif dump.template == "chat":
            yield f"In a chat template, a text is a message, which is {_SPEAKERS['user']}."


def _layers(ran: list[_Named], probed: list[_Named]) -> Iterator[str]:
    for models, layers in _grouped(probed, _probed_layers):
        yield f"For {models}, the probes read {layers}."
    if ran:
        yield "Layer 0 is the embedding output."
    if any(dump.model.final_norm for _, _, dump in ran):
        yield "Where a model ends in a norm, its last layer is taken after it."
    for site, part in (("attention", "attention"), ("mlp", "MLP")):
        if any(site in (dump.sites or ()) for _, _, dump in ran):
            yield f"The {site} output is what a block's {part} adds to the residual stream."


def _probed_layers(dump: DumpManifest) -> str:
    if dump.model.architecture == GIVEN:
        return layers_named(dump.layers_at(RESIDUAL))
    parts = []
    for site in dump.sites or [RESIDUAL]:
        parts.append(f"{layers_named(dump.layers_at(site))} of the {_SITES[site]}")
    is_partial = any(dump.model.layers not in layers for layers in (dump.sites or {}).values())
    depth = f" (the last layer is {dump.model.layers})" if is_partial else ""
    return listed(parts) + depth


def _poolings(ran: list[_Named], probed: list[_Named]) -> Iterator[str]:
    of_texts = [named for named in probed if named[2].unit == "sentence"]
    for models, poolings in _grouped(of_texts, _probed_poolings):
        yield f"For {models}, the probed vectors were pooled by {poolings}."
    for models, choice in _grouped(of_texts, _auto_choice):
        yield f"For {models}, the pooling 'auto' became {choice}."
    for _, _, dump in ran:
        for pooling in (*dump.probe_poolings, dump.similarity_pooling):
            if dump.unit == "word":
                yield f"A word's vector is {_SPAN_POOLINGS[pooling]} its subwords."
            elif dump.targeted:
                yield f"For a target, '{pooling}' is {_SPAN_POOLINGS[pooling]} its tokens."
            else:
                yield f"The pooling '{pooling}' is {_POOLINGS[pooling]}."
        is_declared = dump.auto is not None and dump.auto.reason == "declared"
        if is_declared and dump.model.declaration.pooling in ("mean", "max"):
            yield "The sentence-transformers library would pool the special tokens too."


def _probed_poolings(dump: DumpManifest) -> str:
    return " and, separately, by ".join(f"'{pooling}'" for pooling in dump.probe_poolings)


def _auto_choice(dump: DumpManifest) -> str | None:
    if dump.auto is None:
        return None
    if not dump.auto.is_checked:
        return f"'{dump.auto.pooling}', as the hub could not be asked what the model declares"
    return f"'{dump.auto.pooling}', as {_REASONS[dump.auto.reason]}"
