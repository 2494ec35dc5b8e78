"""The `tokenize` stage, which turns a corpus's texts into one model's token table.

It needs only the card, the tokenizer and the chat template in the model's folder, and no weights.
"""

from pipeline.corpora.stored import read_generated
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
    """Tokenizes the texts of a corpus's tasks of one `unit`, and warns of what was lost."""
    settings = stage.settings(TokenizeSettings, "tokenize")
    model_folder = MODELS / model
    output = tokens_folder(model, corpus, unit)
    card = MODEL.read(model_folder)
    if card.architecture == GIVEN:
        # Given vectors have no tokens, but DVC expects the stage's output all the same.
        frame = Frame.from_card(card, settings.bos)
        counts = write_tokens(output, [], frame)
        TOKENS.write(output, TokensManifest(frame=frame, counts=counts))
        return

    prompt = PromptSettings.parse(read_model_options(model, "prompt"), "embed")
    tokenizer = read_tokenizer(model_folder)
    texts = texts_folder(corpus, unit)
    texts_manifest = TEXTS.read(texts)
    prompter = Prompter(
        tokenizer,
        card,
        read_chat(model_folder),
        settings,
        prompt,
        paired=texts_manifest.paired,
        conversations=texts_manifest.conversations,
        by_span=unit == "word" or texts_manifest.targeted,
        generated=read_generated(texts),
    )
    batches = (prompter(batch.texts, batch.spans) for batch in text_batches(texts))
    counts = write_tokens(output, batches, prompter.frame, unknown_id(tokenizer))
    counts.remarks = prompter.remarks()
    TOKENS.write(
        output, TokensManifest(frame=prompter.frame, counts=counts, **prompter.effective_settings)
    )

    print(f"{counts.sentences:,} sentences, {counts.tokens:,} tokens of their own.")
    for warning in counts.warnings():
        warn(warning)


if __name__ == "__main__":
    run("tokenize", main)
