"""Rows of sentences, written as each format's usual writers write them."""

import csv
import io
import json
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from hf_mlmt import load_corpus


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def read(source, pairs="en:de", split="test", **options):
    return [(row["src"], row["tgt"]) for row in load_corpus(source, pairs, **options)[split]]


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def as_csv(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue()


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def parquet(records, **options):
    pq.write_table(pa.Table.from_pylist(records), content := io.BytesIO(), **options)
    return content.getvalue()


def tmx(pairs, languages=("en", "de"), encoding="UTF-8", quote=escape):
    def unit(pair):
        sides = zip(languages, map(quote, pair), strict=True)
        return "".join(f'<tuv xml:lang="{name}"><seg>{text}</seg></tuv>' for name, text in sides)

    head = (
        f'<?xml version="1.0" encoding="{encoding}"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n<tmx version="1.4"><body>\n'
    )
    return head + "".join(f"<tu>{unit(pair)}</tu>\n" for pair in pairs) + "</body></tmx>\n"


def segments(texts, numbers=None):
    numbered = zip(numbers or range(1, len(texts) + 1), texts, strict=True)
    lines = "".join(f'<seg id="{number}"> {escape(text)} </seg>\n' for number, text in numbered)
    return f'<mteval>\n<srcset>\n<doc docid="69">\n<title>Q&A</title>\n{lines}</doc>\n</srcset>\n</mteval>\n'
