"""CSV files that a spreadsheet opens with text as text."""

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

from ritz.storage.folders import Folder, folder_at

_FORMULA = r"^('*(?:\s*[=+\-@＝＋－＠]|[\t\r\n]))"
"""Text that starts like this gets an apostrophe before it. Its own count too, to be reversible."""


def write_frames(file: BinaryIO, frames: Iterable[Any]) -> None:
    """Write DataFrames with the same columns as one table."""
    for number, frame in enumerate(frames):
        safe = frame.assign(**{name: _guarded(frame[name]) for name in _text_columns(frame)})
        header = not number and _guarded(frame.columns.to_series()).tolist()
        # With CRLF as the line end, a lone CR or LF in a cell gets its quotes.
        safe.to_csv(file, header=header, index=False, lineterminator="\r\n")


def write_csv(target: Folder, rows: Sequence[Mapping[str, Any]]) -> None:
    import pandas as pd

    content = io.BytesIO()
    write_frames(content, [pd.DataFrame(rows)] if rows else [])
    target.parent.write(target.name, content.getbuffer())


def read_csv(path: str, like: Sequence[Mapping[str, Any]]) -> Any:
    """What `write_csv` wrote. `like` has its first rows, which tell the text columns."""
    import pandas as pd

    if not like:
        return pd.DataFrame()
    source = folder_at(path)
    texts = {name for row in like for name, value in row.items() if isinstance(value, str)}
    frame = pd.read_csv(
        io.BytesIO(source.parent.read(source.name)),
        dtype=dict.fromkeys(texts, str),
        keep_default_na=False,
        na_values={name: [""] for name in like[0].keys() - texts},
        float_precision="round_trip",
    )
    return frame.assign(
        **{name: frame[name].str.replace(f"^'{_FORMULA[1:]}", r"\1", regex=True) for name in texts}
    )


def _text_columns(frame: Any) -> list[str]:
    return [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]


def _guarded(column: Any) -> Any:
    return column.astype("string").str.replace(_FORMULA, r"'\1", regex=True)
