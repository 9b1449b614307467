"""One small round of `make soak`."""

import sys

import pytest

from .protocols import PROTOCOLS
from .soak import MEMORY_SLACK, growth, soak
from .soak_talks import FEATURES


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_crowd_gets_the_replies_of_one_alone(tmp_path):
    counts, _ = soak(tmp_path, seconds=0, n_talks=15, n_each=1)
    manners = ("whole", "stream", "slow", "leave")
    for name in (*PROTOCOLS, *FEATURES, *manners, "drafts kept", "cached tokens"):
        assert counts[name], name


def test_a_leak_is_told_from_caches_that_fill():
    assert growth([min(i, 20) << 20 for i in range(40)]) == 0
    assert growth([i << 20 for i in range(40)]) > MEMORY_SLACK
