"""The plain, slow ways to compute what the product computes."""

import numpy as np
import scipy.linalg
import torch
import transformers


def token_states(source, texts):
    """For each text, or tuple of two, its encoding and (layers + 1, tokens, width).

    From transformers alone. A model that adds no special token runs with its BOS.
    """
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    model = transformers.AutoModel.from_pretrained(source, dtype=torch.float32).eval()
    model = model.get_encoder() if model.config.model_type == "t5" else model
    for text in texts:
        parts = text if isinstance(text, tuple) else [text]
        encoding = tokenizer(*parts, return_special_tokens_mask=True, return_token_type_ids=True)
        offset = int(not any(encoding["special_tokens_mask"]))
        inputs = {"input_ids": [tokenizer.bos_token_id] * offset + encoding["input_ids"]}
        if getattr(model.config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = encoding["token_type_ids"]
        with torch.no_grad():
            inputs = {name: torch.tensor([ids]) for name, ids in inputs.items()}
            states = torch.cat(model(**inputs, output_hidden_states=True).hidden_states)
        yield encoding, states[:, offset:]


def one_at_a_time(source, sentences):
    """By pooling, (layers + 1, sentences, width)."""
    pooled = {"cls": [], "mean": [], "max": [], "last": []}
    for encoding, states in token_states(source, sentences):
        own = states[:, torch.tensor(encoding["special_tokens_mask"]) == 0]
        for name, vectors in zip(
            pooled, (states[:, 0], own.mean(1), own.amax(1), own[:, -1]), strict=True
        ):
            pooled[name].append(vectors.numpy())
    return {name: np.stack(vectors, 1) for name, vectors in pooled.items()}


def relative_error(found, expected):
    """The worst over all vectors."""
    return (np.linalg.norm(found - expected, axis=-1) / np.linalg.norm(expected, axis=-1)).max()


def rsa(x, y):
    return np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(x @ x.T, y @ y.T, strict=True)])


def cka(x, y):
    def hsic(a, b):
        k, m, n = a @ a.T, b @ b.T, len(a)
        np.fill_diagonal(k, 0)
        np.fill_diagonal(m, 0)
        return (
            np.trace(k @ m) + k.sum() * m.sum() / ((n - 1) * (n - 2)) - 2 * (k @ m).sum() / (n - 2)
        )

    return hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y))


def svcca(x, y):
    def leading(a):
        u, s, _ = np.linalg.svd(a - a.mean(0), full_matrices=False)
        return u[:, : np.searchsorted(np.cumsum(s**2) / np.sum(s**2), 0.99) + 1]

    return np.cos(scipy.linalg.subspace_angles(leading(x), leading(y))).mean()


def pwcca(x, y):
    centred = x - x.mean(0)
    qx, qy = scipy.linalg.orth(centred, 1e-6), scipy.linalg.orth(y - y.mean(0), 1e-6)
    u, correlations, _ = np.linalg.svd(qx.T @ qy, full_matrices=False)
    weights = np.abs((qx @ u).T @ centred).sum(1)
    return weights @ correlations / weights.sum()


def minicons_surprisal(source, sentences, bos, boundary):
    """Bits by word, for a tokenizer that marks spaces with Ġ."""
    from minicons.scorer import IncrementalLMScorer

    scorer, words = IncrementalLMScorer(str(source), "cpu"), []
    for sentence in sentences:
        (tokens,) = scorer.token_score(
            [sentence], surprisal=True, base_two=True, bos_token=bos, bow_correction=boundary
        )
        for at, (token, bits) in enumerate(tokens[bos:]):
            if at == 0 or token.startswith(("Ġ", " ")):
                words.append(0.0)
            words[-1] += bits
    return np.array(words)
