import pytest

from tests.documents.translating import translated


@pytest.fixture
def shouted():
    """Translates a text file into capitals."""
    return lambda name, text, **reading: translated(name, text.encode(), str.upper, **reading).decode()
