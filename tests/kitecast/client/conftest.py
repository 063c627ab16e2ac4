import pytest

from kitecast import Client
from tests.support.desk import Site
from tests.support.listening import listening


@pytest.fixture
def site(client):
    return Site(client)


@pytest.fixture
def api(client, settings):
    with listening(settings) as api:
        yield api


@pytest.fixture
def own(api):
    with Client(api.url) as own:
        yield own
