"""A model that writes its source in capitals, and a real server for it on a loopback port."""

import socket
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import httpx2

from hf_mlmt import MlmtConfig
from hf_mlmt.errors import UserError
from hf_mlmt.model.text.faults import Fault, TranslationWarning
from hf_mlmt.model.text.parts import Kind, parse
from hf_mlmt.model.text.segments import Translation
from hf_mlmt.serving.app import Api
from hf_mlmt.serving.limits import Limits
from hf_mlmt.serving.server import Server, address_of, listen
from hf_mlmt.serving.service import Service
from hf_mlmt.translation.opened import PairTranslator

PAIR = {"source": "en", "target": "de"}


class Model:
    """It refuses a segment with `refuse`, fails for a batch with `crash`, and waits while `may_go` is not set."""

    def __init__(self, sources=("en", "de"), targets=("de", "nl", "en"), **config):
        tags = {target: number for number, target in enumerate(targets, 4)}
        self.config = MlmtConfig(language_tags=tags, source_languages=list(sources), **config)
        self.batches = []
        self.may_go = threading.Event()
        self.may_go.set()

    def directions(self):
        config = self.config
        return {
            source: [to for to in config.offered_targets() if to != source and config.was_trained_on(source, to)]
            for source in config.known_sources()
        }

    def for_pair(self, source, target, with_confidence=None):
        target = self.config.resolve_target(target)
        source = self.config.resolve_source(source, target)
        return PairTranslator(lambda segments: self.translate(segments, with_confidence), source, target)

    def translate(self, segments, with_confidence=False):
        segments = list(segments)
        self.batches.append(segments)
        assert self.may_go.wait(30)
        for segment in segments:
            if "crash" in segment.text:
                raise RuntimeError(f"cannot read {segment.text}")
        for segment in segments:
            if "refuse" in segment.text:
                raise UserError(f"{segment.place} is too long.")
            parts = segment.parts or parse(segment.text)
            best = Translation("".join(part.typed.upper() if part.kind == Kind.WORDS else part.typed for part in parts))
            if "endless" in segment.text:
                warnings.warn(f"{segment.text} was stopped", TranslationWarning, stacklevel=1)
                best = best._replace(faults=(Fault.STOPPED,))
            if with_confidence:
                is_unsure = "perhaps" in segment.text
                best = best._replace(confidence=0.2 if is_unsure else 0.8, is_doubtful=is_unsure or bool(best.faults))
            yield [best, Translation(segment.text)]


@contextmanager
def running(model=None, key=None, **limits):
    model = model or Model()
    limits = replace(Limits(), **limits)
    with listen("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as model_thread:
        api = Api(Service(model, model_thread, limits), key, limits)
        server = Server(api)
        url = address_of(listener)
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx2.Client(base_url=url, trust_env=False, verify=False, timeout=30) as client:
                yield SimpleNamespace(
                    model=model, api=api, server=server, thread=thread, url=url, port=port, client=client
                )
        finally:
            model.may_go.set()
            server.force_exit = True
            server.should_exit = True
            thread.join()


def translate(served, q, **fields):
    return served.client.post("/translate", json={"q": q, **PAIR, **fields})


def upload(served, name, content, **fields):
    return served.client.post("/translate_file", files={"file": (name, content)}, data=PAIR | fields)


def send_raw(served, header, body=b""):
    """Start a request as no library would, and return its connection."""
    connection = socket.create_connection(("127.0.0.1", served.port), timeout=30)
    connection.sendall(f"POST /translate HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode() + body)
    return connection


def status_of(connection):
    with connection:
        return int(connection.recv(4096).split()[1])


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
