"""What only VMs do. contract/ has what they share with containers."""

import pytest


@pytest.fixture
def create(client, images, job):
    def make(environment=None, backend="microvm", **options):
        return client.create(environment or images.busybox, backend=backend, labels=job, **options)

    return make
