"""Tokenizes a corpus's texts for one model."""

from pipeline.errors import warn
from pipeline.models.prompts import Prompter
from pipeline.models.settings import GIVEN, PromptSettings, TokenizeSettings
from pipeline.models.stored import MODEL, MODELS, read_chat, read_tokenizer
from pipeline.models.token_table import TOKENS, TokensManifest, tokens_folder, write_tokens
from pipeline.models.tokenizing import Frame, unknown_id
from pipeline.runtime.stage import Stage, run
from pipeline.store.params import read_model_options
from pipeline.tasks.stored import TEXTS, text_batches, texts_folder


def main(stage: Stage, model: str, corpus: str, unit: str = "sentence") -> None:
    settings = stage.settings(TokenizeSettings, "tokenize")
    home, output = MODELS / model, tokens_folder(model, corpus, unit)
    card, texts = MODEL.read(home), texts_folder(corpus, unit)
    if card.architecture == GIVEN:
        frame = Frame.of(card, settings.bos)
        TOKENS.write(output, TokensManifest(frame=frame, counts=write_tokens(output, [], frame)))
        return
    prompt = PromptSettings.parse(read_model_options(model, "prompt"), "embed")
    tokenizer, of_texts = read_tokenizer(home), TEXTS.read(texts)
    kinds = {"paired": of_texts.paired, "conversations": of_texts.conversations}
    prompter = Prompter(tokenizer, card, read_chat(home), settings, prompt, **kinds)
    batches = (prompter(batch.texts, batch.spans) for batch in text_batches(texts))
    counts = write_tokens(output, batches, prompter.frame, unknown_id(tokenizer))
    counts.remarks = prompter.remarks()
    TOKENS.write(output, TokensManifest(frame=prompter.frame, counts=counts, **prompter.used))
    print(f"{counts.sentences:,} sentences, {counts.tokens:,} tokens of their own.")
    for loss in counts.losses():
        warn(loss)


if __name__ == "__main__":
    run("tokenize", main)
