"""The tokenizer, on chosen words and against a plain-Python twin."""

import random
import re
import subprocess
import sys
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pyarrow as pa
import pytest
import Stemmer

from ritz.storage.errors import InputError
from ritz.tasks.kernels.words import LETTER, MARK, UNSPACED
from ritz.tasks.text import analyzer as module
from ritz.tasks.text.analyzer import Analyzer
from ritz.tasks.text.characters import KINDS, fold, learn
from ritz.tasks.text.stop_words import ENGLISH

PIECES = [
    *"    ''’-_.,。\n\0aaiIstdmnNT19éÉßẞİıςΣᾳǅﬁＡ™½㈱ﷺ北京のｶﾞ한กำ่ကिहन्مَשָׁЯ😀𠮷𝐀",
    *"\u0301\u0307\u0323\u0338\u00ad\u200d\u200b\ufe0f\u00a0\u1112\u1161\u11ab",
    *("the", "n't", "running", "runs", "internationalize", "internationalise", "x" * 60),
]


def words(text, analyzer=None):
    return (analyzer or Analyzer()).count(pa.array([text], pa.string())).words.to_pylist()


def postings(counted):
    counted.words.validate(full=True)
    assert [array.dtype for array in counted[1:]] == [np.uint32, np.uint16, np.float32]
    pairs = list(zip(counted.rows.tolist(), counted.counts.tolist(), strict=True))
    spans = zip(counted.words.to_pylist(), counted.starts[:-1], counted.starts[1:], strict=True)
    return [(word, pairs[begin:end]) for word, begin, end in spans]


def twin_tokens(text):
    text = fold(text)
    learn(map(ord, text))
    codes = {LETTER: "L", MARK: "M", UNSPACED: "U"}
    shape = "".join(codes.get(KINDS[ord(c)] & (LETTER | MARK | UNSPACED), " ") for c in text)
    tokens, previous = [], None
    for match in re.finditer("L[LM]*|UM*", shape):
        begin, end = match.span()
        word = text[begin:end]
        if len(word) > 100:
            continue
        kind, before = match[0][0], previous
        previous = match
        if before and before[0][0] == kind:
            between = text[before.end() : begin]
            if kind == "U" and not between:
                tokens.append(text[before.start() : end])
            if kind == "L" and between == "'" and word in ("d", "m", "s", "t"):
                if text[begin - 2 : end] == "n't":
                    tokens[-1] += "'t"
                continue
        tokens.append(word)
    return tokens


def twin(texts, analyzer):
    found = {}
    for row, text in enumerate(texts):
        tokens = (analyzer.tokenizer or twin_tokens)(text or "")
        tokens = [token for token in tokens if token not in analyzer.stop_words]
        if analyzer.stop_words and set(tokens) <= {"a", "i"}:
            continue
        if analyzer.stem:
            stem = Stemmer.Stemmer(analyzer.stem).stemWord
            tokens = [stem(token) or token for token in tokens]
        for token, count in Counter(tokens).items():
            found.setdefault(token, []).append((row, count))
    return list(found.items())


def random_texts(seed, count=400):
    rng = random.Random(seed)

    def piece():
        if rng.random() < 0.9:
            return rng.choice(PIECES)
        return chr(rng.choice([rng.randrange(0x3400), rng.randrange(0xF900, 0x20100)]))

    sizes = rng.choices([None, 0, 1, 3, 20, 200], k=count)
    return [None if size is None else "".join(piece() for _ in range(size)) for size in sizes]


@pytest.mark.parametrize("block_bytes", [200, 1 << 18])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize(
    "analyzer",
    [
        Analyzer(),
        Analyzer(ENGLISH),
        Analyzer(ENGLISH, "english"),
        Analyzer(ENGLISH, "porter", str.split),
    ],
)
def test_random_text_matches_the_twin(analyzer, kind, block_bytes, monkeypatch):
    monkeypatch.setattr(module, "BLOCK_BYTES", block_bytes)
    texts = random_texts(block_bytes + (kind == pa.string()))
    counted = analyzer.count(pa.array(texts, kind)[3:-3])
    assert postings(counted) == twin(texts[3:-3], analyzer)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Straße STRASSE STRAẞE", "strasse"),
        ("ΟΔΟΣ οδος", "οδοσ"),
        ("İstanbul ISTANBUL istanbul ılık ILIK", "istanbul ilik"),
        ("café cafe\u0301 CAFE\u0301", "café"),
        ("ﬁsh ＦＩＳＨ Java™", "fish java"),
        ("हिन्दी தமிழ் مُحَمَد שָׁלוֹם", "हिन्दी தமிழ் مُحَمَد שָׁלוֹם"),
        ("hy\u00adphen hy\u200dphen hy\ufe0fphen", "hyphen"),
        ("mp3 snake_case well-known 42", "mp3 snake case well known 42"),
        ("l'économie L’ÉCONOMIE dell'arte", "l économie dell arte"),
        ("John's won’t", "john won't"),
        ("北京市GDP増5", "北 北京 京 京市 市 gdp 増 5"),
        ("ｶﾞｽ ガス", "ガ ガス ス"),
        ("한국 " + unicodedata.normalize("NFD", "한국"), "한 한국 국"),
        ("ที่นี่", "ที่ ที่นี่ นี่"),
        ("é" * 100 + " " + "x" * 101, "é" * 100),
    ],
)
def test_spellings(text, expected):
    assert words(text) == unicodedata.normalize("NFC", expected).split()


def test_case_and_composition_never_matter():
    letters = [chr(point) for point in range(0x2000) if chr(point).isalpha()]
    forms = [str, str.upper, str.lower, lambda text: unicodedata.normalize("NFD", text)]
    results = [
        postings(Analyzer().count(pa.array([form(f"x{letter}x") for letter in letters])))
        for form in forms
    ]
    assert all(result == results[0] for result in results)


def test_stop_words():
    english = Analyzer(ENGLISH)
    assert words("Don't! It’s we'll they've I'm he'd can't won't you're a", english) == []
    assert words("the vitamin A and vitamin C", english) == ["vitamin", "a", "c"]
    assert words("a I") == ["a", "i"]
    assert words("Über l'été", Analyzer(frozenset({"U\u0308BER", "L’"}))) == ["été"]
    assert min(map(len, ENGLISH)) > 1


def test_stemming():
    assert words("Running runs", Analyzer(stem="english")) == ["run"]
    assert words("kitapları Kitaplar", Analyzer(stem="turkish")) == ["kitap"]
    with pytest.raises(InputError, match="klingon.*english"):
        Analyzer(stem="klingon")


def test_own_tokenizer():
    analyzer = Analyzer(frozenset({"The"}), tokenizer=lambda text: iter(text.split("|")))
    analyzer = cloudpickle.loads(cloudpickle.dumps(analyzer))
    assert words("The|the|New York||C++", analyzer) == ["New York", "C++"]


@pytest.mark.parametrize("result", ["word", None, [1], [b"word"], ["\ud800"]])
def test_bad_tokens(result):
    with pytest.raises(InputError):
        words("text", Analyzer(tokenizer=lambda text: result))


@pytest.mark.parametrize("texts", [[], [None], ["", None, " "]])
@pytest.mark.parametrize("analyzer", [Analyzer(), Analyzer(ENGLISH, "english", str.split)])
def test_no_words(texts, analyzer):
    assert postings(analyzer.count(pa.array(texts, pa.string()))) == []


def test_a_null_hides_its_bytes():
    _, offsets, data = pa.array(["hidden", "shown"]).buffers()
    texts = pa.StringArray.from_buffers(2, offsets, data, pa.py_buffer(b"\2"))
    assert postings(Analyzer().count(texts)) == [("shown", [(1, 1)])]


def test_long_texts():
    texts = pa.array(["a " * 200_000 + "cat", "北" * 400_000, "x" * 1_000_000 + " dog"])
    found = dict(postings(Analyzer(ENGLISH).count(texts)))
    assert found.pop("北北")[0][1] > 399_990
    assert found == {"a": [(0, 200_000)], "cat": [(0, 1)], "北": [(1, 400_000)], "dog": [(2, 1)]}


def test_threads_share_an_analyzer():
    analyzer = Analyzer(ENGLISH, "english")
    batches = [random_texts(seed, 100) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(analyzer.count, map(pa.array, batches)))
    assert list(map(postings, results)) == [twin(batch, analyzer) for batch in batches]


def test_counting_does_not_import_pandas():
    code = """
import sys, pyarrow as pa
from ritz.tasks.text.analyzer import Analyzer
Analyzer(stem="french").count(pa.nulls(1, pa.string()))
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
