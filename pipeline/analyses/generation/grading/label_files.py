"""Reads labels that were given to exported answers elsewhere, and finds each one's answer."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.analyses.generation.settings import GradeSettings
from pipeline.corpora.settings import ReadOptions
from pipeline.corpora.sources import read_source
from pipeline.errors import InputError


def labels_from_file(label: str, settings: GradeSettings, ids: Sequence[str]) -> list[str | None]:
    """Returns the label of each of these answers, or None for one that the file leaves out.

    Raises:
        InputError: If the file has an id that no answer has, or two labels for one id.
    """
    column = settings.column or label
    where = f"grade.{label}: {settings.source}"
    options = ReadOptions(
        text_column="id",
        prompt_column=(),
        label_columns=(column,),
        empty_labels="skip",
        document_column="none",
        encoding=settings.encoding,
    )
    labels: dict[str, str] = {}
    try:
        rows = list(read_source(Path(str(settings.source)), options)[0])
    except InputError as error:
        cause = str(error).replace("`text_column` names", "there is")
        cause = cause.replace("`label_columns` names", "there is")
        raise InputError(
            f"grade.{label}: the file needs the columns 'id' and '{column}', or another that is "
            f"named as `column`. {cause}"
        ) from None
    for row in rows:
        value = row.labels.get(column)
        if value is not None and labels.setdefault(row.text, value) != value:
            raise InputError(
                f"{where} gives the answer {row.text} two labels, '{labels[row.text]}' and "
                f"'{value}'. Keep one."
            )
    if not labels:
        raise InputError(f"{where} has no label under '{column}'.")
    unknown = sorted(labels.keys() - set(ids))
    if unknown:
        raise InputError(
            f"{where} labels {len(unknown):,} answers that the model did not give, such as "
            f"{unknown[0]}. The prompts, the model or the entry under `generate` have changed "
            "since the export. Change them back, or remove those rows."
        )
    return [labels.get(answer_id) for answer_id in ids]
