"""`mlmt serve`: a model behind LibreTranslate's API."""

import logging
from concurrent.futures import ThreadPoolExecutor

from hf_mlmt.errors import UserError
from hf_mlmt.serving.access import check_host
from hf_mlmt.serving.app import Api
from hf_mlmt.serving.limits import Limits
from hf_mlmt.serving.pairs import first_pair
from hf_mlmt.serving.server import Server, address_of, listen, without_warnings
from hf_mlmt.serving.service import Service
from hf_mlmt.settings.pairs import Pair
from hf_mlmt.translation.opened import OpenedModel, Translating

log = logging.getLogger(__name__)


def serve(model: str, options: Translating, host: str, port: int, key: str | None) -> None:
    """Serve a model until the process is told to stop. Any host but loopback needs a key."""
    check_host(host, key)
    limits = Limits()
    # One thread opens the model and runs it, since torch would start its own threads again for a second one.
    with listen(host, port) as listener, ThreadPoolExecutor(1) as model_thread:
        opened = model_thread.submit(_open, model, options).result()
        server = Server(Api(Service(opened, model_thread, limits), key, limits))
        log.info(f"Serving {model} at {address_of(listener)}. Stop it with Ctrl-C.")
        with without_warnings():
            server.run([listener])


def _open(model: str, options: Translating) -> OpenedModel:
    """Open a model with all that it needs, so that a wrong option fails now and not in every request."""
    opened = OpenedModel(model, options)
    pairs = [Pair(source, target) for source, targets in opened.directions().items() for target in targets]
    if not pairs and (options.glossary or options.memory):
        raise UserError(f"A glossary or a memory is for certain pairs, and {model} does not say which pairs it has.")
    opened.read_entries(pairs)
    opened.for_pair(*first_pair(opened))
    return opened
