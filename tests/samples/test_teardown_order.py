import re
import subprocess

import pytest

from tests.support import machine


def check_report(output):
    assert re.search(r"session 'decoder' \(made at \S*teardown_order.cc:\d+\)", output)
    assert output.endswith("wrong order: 1 violation\nright order: 0 violations\n")


@pytest.mark.gpu
def test_only_the_wrong_order_is_reported():
    check_report(machine.run_on_gpu([machine.built("bin/teardown_order")]))


def test_only_the_wrong_order_is_reported_on_the_simulator():
    check_report(subprocess.check_output([machine.built("bin/teardown_order_on_sim")], text=True))
