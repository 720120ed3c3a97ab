import pytest

from labkit.models import east


@pytest.fixture(scope="session")
def builtin():
    return east.edition("builtin")


@pytest.fixture(scope="session")
def full(real_data):
    return east.edition("full")


@pytest.fixture(scope="session")
def upright():
    """Makes the corners of an upright box."""
    return lambda left, top, right, bottom: ((left, top), (right, top), (right, bottom), (left, bottom))
