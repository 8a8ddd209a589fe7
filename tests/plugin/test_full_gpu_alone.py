"""Sessions on a GPU that is nearly full. Nothing else may use it meanwhile."""

import pytest

from tests.plugin import cuda, models
from tests.plugin.test_memory import MIB, run_on_device
from tests.support import provider

pytestmark = pytest.mark.gpu

# Each takes 2 GiB.
SCRATCH, OUTPUT = (16384, 1), (1, 23170)


@pytest.mark.parametrize("sessions", [1, 2])
@pytest.mark.parametrize(
    "requests", [(OUTPUT, SCRATCH), (SCRATCH, OUTPUT), (SCRATCH, SCRATCH), (OUTPUT, OUTPUT)]
)
def test_what_any_session_keeps_idle_gives_way_before_a_run_fails(sessions, requests):
    opened = [provider.session(models.outer_products()) for _ in range(sessions)]
    for session in opened:
        run_on_device(session, 8)
    with cuda.only_free(3072 * MIB):
        for turn in range(3):
            for _ in range(2):
                run_on_device(opened[turn % sessions], *requests[turn % 2])
