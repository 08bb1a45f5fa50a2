"""What an LSA model is fitted with."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ritz.pipeline.arguments import check_count
from ritz.storage.errors import InputError
from ritz.storage.sources import Array
from ritz.tasks.text.weights import Weighting

_STOP_LISTS = "'english', None, a list or a file"
_SMALL_COLLECTION = 200
"""Below this many documents, a word that occurs in only one is too large a share to leave out."""


@dataclass(frozen=True)
class Settings:
    """All plain values, so that the store's header can hold them."""

    k: int
    method: str
    tol: float
    seed: int
    local_weight: str
    global_weight: str
    normalization: str
    min_df: int | float | None
    max_df: int | float
    max_terms: int | None
    stop_words: list[str]
    stem: str | None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        check_count("k", self.k)
        if self.max_terms is not None:
            check_count("max_terms", self.max_terms)
        for name, limit in (("min_df", self.min_df or 1), ("max_df", self.max_df)):
            if not (
                isinstance(limit, int) and limit > 0 or isinstance(limit, float) and 0 < limit <= 1
            ):
                raise InputError(
                    f"{name} must be a number of documents, or a share up to 1.0, not {limit!r}"
                )
        _ = self.weighting

    @property
    def weighting(self) -> Weighting:
        return Weighting(self.local_weight, self.global_weight, self.normalization)

    def choose_terms(self, totals: Array, documents: int) -> Array:
        """The numbers of the words that become columns, in order."""
        having = totals[:, 0]
        if not having.any():
            raise InputError(
                "the documents have no words, or only stop words; check the text column"
            )
        least, most = (
            limit * documents if isinstance(limit, float) else limit
            for limit in (self.min_df or 1, self.max_df)
        )
        if self.min_df is None and documents >= _SMALL_COLLECTION and having.max() > 1:
            least = 2
        chosen = np.flatnonzero((having >= least) & (having <= most))
        if not len(chosen):
            raise InputError(
                f"min_df and max_df remove every term: none of the {np.count_nonzero(having):,} "
                f"words is in from {least:g} to {most:g} of the {documents:,} documents; widen them"
            )
        if self.max_terms and len(chosen) > self.max_terms:
            chosen = np.sort(chosen[np.argsort(-having[chosen], kind="stable")[: self.max_terms]])
        return chosen


def stop_word_list(given: str | os.PathLike[str] | Iterable[str] | None) -> list[str]:
    if isinstance(given, str) and given.lower() in ("english", "none"):
        from ritz.tasks.text.stop_words import ENGLISH

        return sorted(ENGLISH) if given.lower() == "english" else []
    if isinstance(given, str | os.PathLike):
        from ritz.storage.labels import as_labels

        if not os.path.isfile(os.path.expanduser(given)):
            raise InputError(f"stop_words must be {_STOP_LISTS}, not {given!r}")
        given = as_labels(given, "stop_words")[:].tolist()
    if not isinstance(given, Iterable | None):
        raise InputError(f"stop_words must be {_STOP_LISTS}, not {given!r}")
    return sorted({str(word) for word in (() if given is None else given)})
