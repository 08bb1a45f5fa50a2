"""What a recommender is fitted with."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ritz.pipeline.arguments import check_choice, check_count, check_flags, check_number
from ritz.storage.errors import InputError

DESCENTS = ("sgd", "stagewise", "batch")
BASELINES = ("means", "svd-zeros", "svd-shifted", "neighbours")
METHODS = ("gibbs", "als", *DESCENTS, "soft-impute", *BASELINES)
PROFILES = ("histogram", "dirichlet", "response")
LARGEST_K = 500

_DEFAULT_K = {"sgd": 62, "stagewise": 14, "svd-zeros": 14, "svd-shifted": 14}
"""With its two biases a vector then fills whole SIMD registers, as it does at 30."""

_METHODS_WITH = {
    "epochs": ("gibbs", "als", *DESCENTS, "soft-impute"),
    "penalty": ("als", *DESCENTS, "soft-impute"),
    "step": DESCENTS,
    "relatedness": ("als", *DESCENTS),
}


@dataclass(frozen=True)
class Settings:
    """All plain values, so that the store's header can hold them. None is the method's default."""

    k: int | None
    method: str
    implicit: bool
    epochs: int | None
    penalty: float | None
    step: float | None
    confidence: float | None
    relatedness: float | None
    profile: str | None
    center: bool
    clip: bool
    seed: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        check_choice("method", self.method, METHODS)
        for name in ("k", "epochs"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        check_count("seed", self.seed, least=0)
        if self.factors > LARGEST_K:
            raise InputError(f"k={self.k} is too large; the limit is {LARGEST_K}")
        for name in ("penalty", "step", "confidence", "relatedness"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), positive=True)
        check_flags(implicit=self.implicit, center=self.center, clip=self.clip)
        self._check_combination()

    @property
    def factors(self) -> int:
        if self.method in ("means", "neighbours"):
            return 0
        return self.k or (64 if self.implicit else _DEFAULT_K.get(self.method, 30))

    def for_method(self, method: str) -> "Settings":
        """These settings, less those that `method` does not read."""
        unread: dict[str, Any] = {
            n: None for n, methods in _METHODS_WITH.items() if method not in methods
        }
        profile = None if self.profile == "response" and method != "sgd" else self.profile
        center = self.center or method != "soft-impute"
        return replace(self, method=method, profile=profile, center=center, **unread)

    def _check_combination(self) -> None:
        for name, methods in _METHODS_WITH.items():
            if getattr(self, name) is not None and self.method not in methods:
                raise InputError(
                    f"the method {self.method} has no `{name}`; leave it out, or choose a method "
                    f"from {', '.join(methods)}"
                )
        if self.profile is not None:
            check_choice("profile", self.profile, PROFILES)
        for wrong, problem in (
            (self.implicit and self.method != "als", "implicit feedback needs the method als"),
            (self.implicit and self.profile, "a `profile` is for ratings, not implicit feedback"),
            (self.confidence and not self.implicit, "`confidence` needs implicit=True"),
            (
                self.profile == "response" and self.method != "sgd",
                "a response needs the method sgd",
            ),
            (not self.center and self.method != "soft-impute", "center=False is for soft-impute"),
        ):
            if wrong:
                raise InputError(problem)
