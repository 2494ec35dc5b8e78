"""The sentences of the methods that say how each model's vectors were taken.

They are written from the manifests of the dumps. A sentence may be given more than once, since the
paragraph that they go into drops repeats.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pipeline.analyses.geometry.stored import GEOMETRY_RESULTS
from pipeline.analyses.probing.stored import PROBE_RESULTS
from pipeline.analyses.similarity.stored import SIMILARITY_RESULTS
from pipeline.errors import describe_layers
from pipeline.models.settings import GIVEN
from pipeline.models.site_kinds import RESIDUAL, SITE_KINDS
from pipeline.report.wording import SITE_DEFINITIONS, join_with_and, template_phrase
from pipeline.store.study_results import StudyResults
from pipeline.vectors.stored import DumpManifest

_TEXT_POOLINGS = {
    "cls": "the vector of the special token that opens the input",
    "mean": "the mean over the text's own tokens, without those that the tokenizer or a template "
    "adds",
    "max": "each neuron's largest value over the text's own tokens",
    "last": "the vector of the text's own last token",
    "end": "the vector of the last token of the whole prompt",
    "before": "the vector of the last token before the answer",
}
# These pool the subwords of a word, or the tokens of a target.
_RANGE_POOLINGS = {
    "mean": "the mean of",
    "max": "each neuron's maximum over",
    "first": "the first of",
    "last": "the last of",
}
# Why the pooling `auto` became what it did.
_AUTO_REASONS = {
    "targets": "the vectors are of target words",
    "turns": "whole turns were chosen",
    "head": "the tuned head reads that",
    "declared": "the model's sentence-transformers files declare that",
    "prompt": "a prompt is read where the model would go on writing",
    "cls": "the model has such a token and declares no pooling",
    "no cls": "the model has no cls token and declares no pooling",
}
# Whose the pooled message of a conversation is.
_SPEAKERS = {
    "user": "the user's, and the assistant's turn was opened after it",
    "assistant": "the assistant's",
    "various": "not always the user's, nor always the assistant's",
}


class _NamedDump(NamedTuple):
    """A dump's manifest, with the names that the params give its model and corpus."""

    model: str
    corpus: str
    manifest: DumpManifest


def vector_sentences(study: StudyResults) -> Iterator[str]:
    """Says how the texts were read, which layers were probed, and how they were pooled."""
    dumps = []
    probed = []
    for place, results in study[PROBE_RESULTS].items():
        dump = _NamedDump(place.model, place.corpus, results.manifest.dump)
        dumps.append(dump)
        if results.manifest.tasks:
            probed.append(dump)
    computed = _without_given_vectors(dumps)
    if len(computed) < len(dumps):
        yield "Given vectors were computed elsewhere, and their layers are numbered from 0."
    yield from _running_sentences(computed)
    yield from _template_sentences(computed)
    yield from _conversation_sentences(computed)
    for models, layers in _group_models(probed, _describe_layers):
        yield f"For {models}, the probes read {layers}."
    for models, layers in _group_models(probed, _describe_token_layers):
        yield f"For {models}, the token probes read {layers}, and the tokens that 'mean' pools."
    yield from _layer_definitions(computed)
    yield from _pooling_sentences(_without_given_vectors(probed))
    yield from _pooling_definitions(computed, _compared_corpora(study))


def _without_given_vectors(dumps: list[_NamedDump]) -> list[_NamedDump]:
    """Keeps the dumps for which Layerscope ran a model."""
    return [dump for dump in dumps if dump.manifest.model.architecture != GIVEN]


def _group_models(
    dumps: list[_NamedDump], describe: Callable[[DumpManifest], str | None]
) -> Iterator[tuple[str, str]]:
    """Gathers the models that share a description.

    Args:
        dumps: Those to describe.
        describe: Gives a dump's description, or None if there is nothing to say of it.

    Yields:
        The models' names as one phrase, and their description. A model's corpora are named only if
        the description does not hold on all of them.
    """
    all_corpora: dict[str, set[str]] = defaultdict(set)
    described_corpora: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for model, corpus, manifest in dumps:
        all_corpora[model].add(corpus)
        description = describe(manifest)
        if description:
            described_corpora[description][model].add(corpus)
    for description, corpora_by_model in described_corpora.items():
        names = []
        for model, corpora in corpora_by_model.items():
            if corpora == all_corpora[model]:
                names.append(model)
            else:
                names.append(f"{model} (on {join_with_and(sorted(corpora))})")
        yield join_with_and(names), description


def _running_sentences(dumps: list[_NamedDump]) -> Iterator[str]:
    """Says in which precision the models ran, and which were given a BOS token."""
    precisions = {_precision(dump.manifest) for dump in dumps}
    for models, precision in _group_models(dumps, _precision):
        subject = models if len(precisions) > 1 else "Models"
        yield f"{subject} ran in {precision}."
    for models, token in _group_models(dumps, _added_token):
        yield f"For {models}, the {token} was put before each text."


def _precision(manifest: DumpManifest) -> str:
    return f"{manifest.precision} with TF32 products" if manifest.tf32 else manifest.precision


def _added_token(manifest: DumpManifest) -> str | None:
    return "BOS token" if manifest.added_bos else None


def _template_sentences(dumps: list[_NamedDump]) -> Iterator[str]:
    """Says inside which template each model read the texts."""
    for model, corpus, manifest in dumps:
        if manifest.template:
            # One model can have several, as conversations always go through the chat template.
            templates = {other.manifest.template for other in dumps if other.model == model}
            texts = f"each text of {corpus}" if len(templates) > 1 else "each text"
            frame = template_phrase(manifest.template)
            yield f"{model} read {texts} {frame}{_system_prompt_clause(manifest)}."
        if manifest.chat_template_kwargs:
            arguments = [f"{key}={value!r}" for key, value in manifest.chat_template_kwargs.items()]
            yield f"The chat template of {model} was given {', '.join(arguments)}."


def _system_prompt_clause(manifest: DumpManifest) -> str:
    """Quotes the system prompt after a comma, if there is one."""
    if not manifest.system:
        return ""
    clause = f", with the system prompt {manifest.system!r}"
    if manifest.last_speaker:
        clause += " unless the conversation had its own"
    return clause


def _conversation_sentences(dumps: list[_NamedDump]) -> Iterator[str]:
    """Says which messages were pooled. Corpora that were read alike share a sentence."""
    corpora_by_ending: dict[str, list[str]] = defaultdict(list)
    for _, corpus, manifest in dumps:
        if manifest.turns:
            ending = f"all the {manifest.turns}'s messages together are the text that was pooled"
            corpora_by_ending[ending].append(corpus)
        elif manifest.last_speaker:
            ending = (
                "its last message is the text that was pooled. That message is "
                f"{_SPEAKERS[manifest.last_speaker]}"
            )
            corpora_by_ending[ending].append(corpus)
        elif manifest.template == "chat":
            yield f"In a chat template, a text is a message, which is {_SPEAKERS['user']}."
    for ending, corpora in corpora_by_ending.items():
        names = join_with_and(dict.fromkeys(corpora))
        yield f"Each conversation of {names} was read whole, and {ending}."


def _describe_layers(manifest: DumpManifest) -> str:
    """Lists a dump's layers at each site, and gives the model's depth if they stop short of it."""
    if manifest.model.architecture == GIVEN:
        return describe_layers(manifest.layers_at(RESIDUAL))
    parts = []
    for site in manifest.sites or [RESIDUAL]:
        parts.append(f"{describe_layers(manifest.layers_at(site))} of the {SITE_KINDS[site].title}")
    description = join_with_and(parts)
    last_layer = manifest.model.layers
    if manifest.sites and any(last_layer not in layers for layers in manifest.sites.values()):
        description += f" (the last layer is {last_layer})"
    return description


def _describe_token_layers(manifest: DumpManifest) -> str | None:
    """Lists the layers whose tokens were dumped, if any were."""
    layers = {layer for layers in (manifest.token_sites or {}).values() for layer in layers}
    return describe_layers(sorted(layers)) if layers else None


def _layer_definitions(dumps: list[_NamedDump]) -> Iterator[str]:
    """Says what the first layer, the last layer and each site are."""
    if dumps:
        yield "Layer 0 is the embedding output."
    if any(dump.manifest.model.final_norm for dump in dumps):
        yield "Where a model ends in a norm, its last layer is taken after it."
    for site, definition in SITE_DEFINITIONS.items():
        if any(site in (dump.manifest.sites or ()) for dump in dumps):
            yield definition


def _pooling_sentences(dumps: list[_NamedDump]) -> Iterator[str]:
    """Says by which poolings each model's vectors of texts were probed."""
    text_dumps = [dump for dump in dumps if dump.manifest.unit == "sentence"]
    for models, poolings in _group_models(text_dumps, _describe_poolings):
        yield f"For {models}, the probed vectors were pooled by {poolings}."
    for models, choice in _group_models(text_dumps, _describe_auto_pooling):
        yield f"For {models}, the default pooling is {choice}."


def _describe_poolings(manifest: DumpManifest) -> str:
    return " and, separately, by ".join(f"'{pooling}'" for pooling in manifest.probe_poolings)


def _describe_auto_pooling(manifest: DumpManifest) -> str | None:
    """Says what the pooling `auto` became and why, if the probes read that pooling."""
    auto = manifest.auto
    if auto is None or auto.pooling not in manifest.probe_poolings:
        return None
    if not auto.is_checked:
        return f"'{auto.pooling}', as the hub could not be asked what the model declares"
    return f"'{auto.pooling}', as {_AUTO_REASONS[auto.reason]}"


def _compared_corpora(study: StudyResults) -> set[str]:
    """Finds the corpora that were read by similarity or geometry, which share a pooling."""
    corpora = set(study[GEOMETRY_RESULTS])
    for corpus, results in study[SIMILARITY_RESULTS].items():
        if results.manifest.measures:
            corpora.add(corpus)
    return corpora


def _pooling_definitions(dumps: list[_NamedDump], compared_corpora: set[str]) -> Iterator[str]:
    """Defines each pooling that was used, whether for probes, similarity or geometry."""
    for _, corpus, manifest in dumps:
        poolings = list(manifest.probe_poolings)
        if corpus in compared_corpora:
            poolings.append(manifest.similarity_pooling)
        for pooling in poolings:
            if manifest.unit == "word":
                yield f"A word's vector is {_RANGE_POOLINGS[pooling]} its subwords."
            elif manifest.targeted:
                yield f"For a target, '{pooling}' is {_RANGE_POOLINGS[pooling]} its tokens."
            else:
                yield f"The pooling '{pooling}' is {_TEXT_POOLINGS[pooling]}."
        auto = manifest.auto
        is_declared = auto is not None and auto.reason == "declared" and auto.pooling in poolings
        if is_declared and manifest.model.declaration.pooling in ("mean", "max"):
            yield "The sentence-transformers library would pool the special tokens too."
