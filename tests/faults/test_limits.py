"""Past a limit comes one message, within 20 seconds and 500 MiB."""

import gzip
import io
import tarfile
import zipfile

import pytest

from tests.data.formats import parquet, tmx, write, xlsx
from tests.faults import child

PAIR = [("Yes", "Ja")]
LAUGHS = '<!ENTITY a0 "ha">' + "".join(f'<!ENTITY a{n} "{f"&a{n - 1};" * 10}">' for n in range(1, 11))


def bomb(megabytes, start=b""):
    return gzip.compress(start) + gzip.compress(b"\n" * 2**20) * megabytes


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def header(name, **fields):
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry.tobuf(tarfile.GNU_FORMAT)


def with_entities(text, entities, reference):
    return text.replace('SYSTEM "tmx14.dtd"', f"[{entities}]").replace("Yes", reference)


def workbook(change):
    with zipfile.ZipFile(io.BytesIO(xlsx(Sheet=[("en", "de"), *PAIR]))) as book:
        return zipped({name: change(name, book.read(name).decode()) for name in book.namelist()})


def sheet_with(change):
    return workbook(lambda name, text: change(text) if "worksheets/" in name else text)


FILES = {
    "a long line": ("test.tsv.gz", lambda: gzip.compress(b"en\tde\n" + b"a" * 2**26), "line 2 is longer than"),
    "a long cell": ("test.parquet", lambda: parquet([{"en": "a" * 2**21, "de": "b"}]), "row 1 has a cell of more"),
    "a long CSV cell": ("test.csv", lambda: 'en,de\n"' + "a\n" * 2**20, "line 2 is not valid CSV"),
    "a long XML text": ("test.tmx", lambda: tmx([("a" * 2**25, "b")]), "line 4 is not valid XML"),
    "gzip": ("test.tsv.gz", lambda: bomb(20_000)[: 2**20], "unpacks to more than"),
    "gzip twice": ("test.tsv.gz", lambda: gzip.compress(bomb(1000)), "compressed twice"),
    "gzip in zip": ("a.zip", lambda: zipped({f"{n}.en.gz": bomb(100) for n in range(50)}), "unpacks to more than"),
    "zip": ("a.zip", lambda: zipped({"test.en": bytes(2**28 + 1)}), "unpacks to more than"),
    "tar": ("a.tgz", lambda: bomb(1000, header("test.en", size=2**40)), "unpacks to more than"),
    "a tar header": ("a.tgz", lambda: bomb(1000, header("x", size=2**32, type=b"L")), "unpacks to more than"),
    "many files": ("a.tgz", lambda: gzip.compress(header("x", type=b"5") * 100_001), "more than 100,000 files"),
    "deep folders": ("a.zip", lambda: zipped({"a/" * 2000 + "test.en": "a"}), "nested more than 50 deep"),
    "a path that climbs": ("a.zip", lambda: zipped({"a/../../test.en": "a"}), "outside its folder"),
    "a path from the root": ("a.tar", lambda: header("/test.en") + bytes(1024), "outside its folder"),
    "a link": ("a.tar", lambda: header("a", type=b"2", linkname="..") + bytes(1024), "holds the link"),
    "deep JSON": ("test.jsonl", lambda: '{"en":' + "[" * 500_000, "nested too deeply"),
    "deep XML": ("test.tmx", lambda: "<tmx>" + "<a>" * 10**6, "nested more than 100 deep|not valid XML"),
    "XML entities": ("test.tmx", lambda: with_entities(tmx(PAIR), LAUGHS, "&a10;"), "defines XML entities"),
    "xlsx entities": ("test.xlsx", lambda: sheet_with(lambda text: f"<!DOCTYPE a [{LAUGHS}]>{text}"), "Entities"),
    "xlsx rows": ("test.xlsx", lambda: sheet_with(lambda t: t.replace('r="2"', f'r="{10**12}"')), "1,048,576 rows"),
    "xlsx size": ("test.xlsx", lambda: sheet_with(lambda text: text + " " * 2**28), "unpacks to more than"),
}


@pytest.mark.parametrize("case", FILES)
def test_a_corpus_past_a_limit(case, tmp_path):
    name, content, message = FILES[case]
    done = child.mlmt("data", "--data", write(tmp_path, {name: content()}) / name, seconds=20, more_memory=500 << 20)
    assert (done.code, done.err.count("\n")) == (2, 1), done.err
    assert any(text in done.err for text in message.split("|")) and name in done.err, done.err


def test_xml_reads_no_other_file(mlmt, tmp_path):
    other = write(tmp_path, {"other.txt": "private", "other.dtd": '<!ENTITY x "private">'})
    by_entity = with_entities(tmx(PAIR), f'<!ENTITY x SYSTEM "{(other / "other.txt").as_uri()}">', "&x;")
    by_dtd = tmx(PAIR).replace("tmx14.dtd", (other / "other.dtd").as_uri()).replace("Yes", "&x;")
    for text in (by_entity, by_dtd):
        done = mlmt("data", "--data", write(tmp_path, {"test.tmx": text}) / "test.tmx", "--dump", code=2)
        assert "entit" in done.err and "private" not in done.out + done.err


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize("text", [ALIASES, "[" * 100_000, "a: &a [" + "*a," * 50_000 + "]"], ids=len)
def test_a_recipe_past_a_limit(text, tmp_path):
    done = child.mlmt("run", write(tmp_path, {"a.yaml": text}) / "a.yaml", seconds=20, more_memory=500 << 20)
    assert (done.code, done.err.count("\n")) == (2, 1), done.err
    assert "more than" in done.err
