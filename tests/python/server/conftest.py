import pytest

from support.api import Api


@pytest.fixture
def api(node):
    with Api(node) as raw:
        yield raw


@pytest.fixture(scope="package")
def sandbox(client, images):
    with client.create(images.busybox) as shared:
        shared.exec(["true"])
        yield shared
