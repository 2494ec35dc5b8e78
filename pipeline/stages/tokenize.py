"""Tokenizes a corpus's texts for one model, without importing torch."""

from pipeline.errors import warn
from pipeline.models.settings import GIVEN, TokenizeSettings
from pipeline.models.stored import MODEL, MODELS, read_tokenizer
from pipeline.models.token_table import tokens_folder, write_tokens
from pipeline.models.tokenizing import Frame, tokenize, unknown_id
from pipeline.stages.runner import Stage, run
from pipeline.tasks.stored import TEXTS, text_batches, texts_folder


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    settings = stage.settings(TokenizeSettings, "tokenize")
    card = MODEL.read(MODELS / model)
    frame = Frame.of(card, settings.bos)
    if card.architecture == GIVEN:
        write_tokens(tokens_folder(model, corpus, unit), [], frame)
        return
    tokenizer = read_tokenizer(MODELS / model)
    if TEXTS.read(texts_folder(corpus, unit)).paired:
        frame = frame.for_pairs(tokenizer)
    batches = (
        tokenize(tokenizer, frame, settings, batch.texts, batch.spans)
        for batch in text_batches(texts_folder(corpus, unit))
    )
    counts = write_tokens(tokens_folder(model, corpus, unit), batches, frame, unknown_id(tokenizer))
    print(f"{counts.sentences:,} sentences, {counts.tokens:,} tokens.")
    for loss in counts.losses():
        warn(loss)


if __name__ == "__main__":
    run("tokenize", main)
