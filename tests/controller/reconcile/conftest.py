import pytest

from tests.controller.reconcile.proxy import proxy_to


@pytest.fixture
async def proxy(sandbox):
    async with proxy_to(sandbox.plane) as running:
        yield running
