"""What each Unicode character is to the tokenizer, and how spellings of one word are made equal."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np

from ritz.tasks.kernels.words import CODE_POINTS, LETTER, MARK, SEPARATOR, UNSPACED, UNSTABLE

# Zero until `learn` meets the character, since classifying all of Unicode would delay start-up.
# Threads that race write the same values.
KINDS = np.zeros(CODE_POINTS, np.uint8)

# Soft hyphens, joiners, direction marks, Arabic elongation, variation selectors and tags.
_INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u0640\u180b-\u180f\u200c-\u200f\u202a-\u202e\u2060-\u206f"
    "\ufe00-\ufe0f\ufeff\U000e0000-\U000e01ef]"
)
_UNSPACED_SCRIPTS = (
    *("BOPOMOFO ", "CJK ", "HANGUL ", "HIRAGANA ", "IDEOGRAPHIC ", "KATAKANA"),
    *("KHMER ", "LAO ", "MYANMAR ", "THAI "),
)
_IDEOGRAPHIC_PLANES = range(0x20000, 0x40000)  # They fill faster than Python's tables follow.
_HANGUL_VOWELS_AND_FINALS = range(0x1160, 0x1200)


def fold(text: str, keep_dotless: bool = False) -> str:
    """One spelling, whatever the case, the composition of accents or the width of the letters."""
    # NFKC would glue the letters of a trade mark sign to the name before it.
    text = _INVISIBLE.sub("", text).replace("™", " ").replace("℠", " ")
    text = unicodedata.normalize("NFKD", text).casefold()
    # Turkish pairs İ with i and I with ı, so no case-blind term can tell the four apart.
    text = (text if keep_dotless else text.replace("ı", "i")).replace("i\u0307", "i")
    return unicodedata.normalize("NFKC", text.replace("\u2019", "'").replace("\u02bc", "'"))


def learn(points: Iterable[int]) -> None:
    """Enter these code points in KINDS."""
    for point in points:
        if not KINDS[point]:
            KINDS[point] = _kind(point) if point <= 0x10FFFF else SEPARATOR


def _kind(point: int) -> int:
    character = chr(point)
    category = unicodedata.category(character)
    if category[0] == "M":
        return MARK | UNSTABLE
    if point in _IDEOGRAPHIC_PLANES:
        kind = UNSPACED
    elif category[0] not in "LN":
        kind = SEPARATOR
    elif category != "Nd" and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS):
        kind = UNSPACED
    else:
        kind = LETTER
    changes = point in _HANGUL_VOWELS_AND_FINALS or fold(character) != character
    return kind | UNSTABLE if changes else kind


learn(range(0x80))
