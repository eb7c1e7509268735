import pytest

from tests.serving import fake


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="package")
def _server():
    with fake.running() as served:
        yield served


@pytest.fixture
def served(_server):
    """One server with the usual limits and no key, which the tests share."""
    _server.model.batches.clear()
    yield _server
    _server.model.may_go.set()
