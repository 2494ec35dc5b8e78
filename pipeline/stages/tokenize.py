"""Tokenizes a corpus's sentences for one model, without importing torch."""

from pipeline.errors import warn
from pipeline.models.settings import TokenizeSettings
from pipeline.models.tokenizing import Frame, tokenize
from pipeline.stages import layout
from pipeline.stages.runner import Stage, run
from pipeline.store.model import read_card, read_tokenizer
from pipeline.store.texts import text_batches
from pipeline.store.tokens import losses, write_tokens


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    settings = stage.settings(TokenizeSettings, "tokenize")
    frame = Frame.of(read_card(layout.model(model)), settings.bos)
    tokenizer = read_tokenizer(layout.model(model))
    batches = (
        tokenize(tokenizer, frame, settings, batch["text"], batch.get("spans"))
        for batch in text_batches(layout.texts(corpus, unit))
    )
    counts = write_tokens(layout.tokens(model, corpus, unit), batches, frame)
    print(f"{counts['sentences']:,} sentences, {counts['tokens']:,} tokens.")
    for loss in losses(counts):
        warn(loss)


if __name__ == "__main__":
    run("tokenize", main)
