import pytest

from tests.health.rigs import Bench, Live


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture
async def live(tmp_path):
    """Makes a monitor with real NVML children over a simulated machine, and no cluster."""
    made = []

    def make(*arguments, **options):
        made.append(Live(tmp_path / str(len(made)), patch, *arguments, **options))
        return made[-1]

    with pytest.MonkeyPatch.context() as patch:
        yield make
        for rig in made:
            rig.stop()
