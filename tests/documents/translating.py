"""Sending a document through the real engine, with a made-up model."""

from hf_mlmt.documents.formats import Reading, read_document
from hf_mlmt.model.text.sentences import by_sentence
from tests import made_up


def read(name, content, target="de", **reading):
    return read_document(
        name, content.encode() if isinstance(content, str) else content, Reading("en", target, **reading)
    )


def texts(name, content, **reading):
    return [segment.text for segment in read(name, content, **reading).segments]


def translated(name, content, write, **reading):
    document = read(name, content, **reading)
    results = by_sentence(made_up.engine(write).translate)(document.segments)
    return document.with_translations([found[0].text for found in results])
