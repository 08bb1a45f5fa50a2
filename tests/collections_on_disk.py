"""The MED, CRAN and NPL test collections, each as (documents, queries, judgements)."""

import re


def smart(path):
    """Records `.I id`. Only the field `.W` counts: in CRAN it repeats the title."""
    records = {}
    for record in re.split(r"^\.I ", path.read_text("latin-1"), flags=re.MULTILINE)[1:]:
        number, *fields = re.split(r"^\.([A-Z]) *$", record, flags=re.MULTILINE)
        texts = zip(fields[::2], fields[1::2], strict=True)
        records[int(number)] = " ".join(text for field, text in texts if field == "W")
    return records


def med(data):
    folder = data / "retrieval/med"
    return smart(folder / "MED.ALL"), smart(folder / "MED.QRY"), folder / "MED.REL"


def cran(data):
    folder = data / "retrieval/cran"
    queries = dict(enumerate(smart(folder / "cran.qry").values(), 1))  # Judged by position.
    return smart(folder / "cran.all.1400"), queries, folder / "cranqrel"


def npl(data):
    folder = data / "retrieval/npl"
    documents = r"<DOCNO>(\d+)</DOCNO>(.*?)</DOC>", "doc-text.trec"
    queries = r"<num>(\d+)</num><title>(.*?)</title>", "query-text.trec"
    found = (
        re.findall(pattern, (folder / name).read_text(), re.DOTALL)
        for pattern, name in (documents, queries)
    )
    return *map(dict, found), folder / "qrels"
