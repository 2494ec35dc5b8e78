"""A program written against the API of release 0.1.0. It prints what each call gave, as JSON.

The release test runs it in a study's folder under the released code and under today's. Later
releases add calls here, and change none.
"""

import inspect
import json

import numpy as np
import pandas as pd

from pipeline import api

MODEL = {"revision": None, "trust_remote_code": False, "device": "cpu"}
BERT, GPT2 = "google-bert/bert-base-uncased", "checkpoints/gpt2"


def calls():
    corpus = api.read_corpus("reviews.csv")
    texts, words = list(corpus["text"][:4]), list(corpus["words"][:4])
    labelled = (corpus["label"], corpus["split"])
    vectors = api.embed(BERT, corpus["text"], "mean")[::4]
    yield "read_corpus", corpus
    yield "read_corpus: options", api.read_corpus("gaze.csv", format="csv", label_columns="TRT")
    yield "embed", api.embed(BERT, texts)
    yield "embed: options", api.embed(GPT2, texts, "last", bos=False, too_long="window", **MODEL)
    yield "embed: a stored model", api.embed("data/models/tuned", texts)
    yield "embed_words", api.embed_words(BERT, words)
    yield (
        "embed_words: options",
        api.embed_words(GPT2, words, subword="first", bos=False, too_long="window", **MODEL),
    )
    yield "probe", api.probe(vectors, *labelled)
    yield (
        "probe: options",
        api.probe(
            vectors[1],
            *labelled,
            mlp=True,
            seeds=[1, 2],
            protocol="paper",
            controls=True,
            regression=False,
            training={"width": 8},
            device="cpu",
        ),
    )
    for measure in ("rsa", "svcca", "pwcca", "cka"):
        yield measure, getattr(api, measure)(vectors[1], vectors[2])
    yield "surprisal", api.surprisal(GPT2, texts, False, True, **MODEL)
    yield "surprisal: perplexity", api.surprisal(BERT, words).attrs["perplexity"]
    yield "run_suite", api.run_suite(GPT2, "toy.json", True, False, **MODEL)
    try:
        api.embed(GPT2, texts, pooling="cls")
    except api.InputError as error:
        yield "InputError", isinstance(error, ValueError)


def plain(result):
    if isinstance(result, pd.DataFrame):
        return result.to_dict("list")
    return np.asarray(result).tolist()


def signatures():
    return {
        name: [(p.name, p.kind.name, repr(p.default)) for p in signature.parameters.values()]
        for name in api.__all__
        if name != "InputError"
        for signature in [inspect.signature(getattr(api, name))]
    }


if __name__ == "__main__":
    results = {name: plain(result) for name, result in calls()}
    print(json.dumps({"code": api.__file__, "signatures": signatures(), "results": results}))
