"""What both executors make of their workers' answers."""

from unittest import mock

import pytest

from tinyvllm.distributed.executor import NEWS_SECONDS, WorkerError, gather

LOST = (0, None, ConnectionError("Rank 2 has left the ring"))


def test_results_are_in_order_of_rank():
    wait = mock.Mock(side_effect=[(1, "b", None), (2, None, None), (0, "a", None)])
    assert gather(3, wait, "open", 300) == ["a", "b", None]


def test_a_hang_names_the_silent_ranks():
    with pytest.raises(WorkerError, match=r"'open' within 300 s from rank 0, 2\."):
        gather(3, mock.Mock(side_effect=[(1, "b", None), None]), "open", 300)


def test_a_cause_is_reported_before_a_lost_link():
    with pytest.raises(MemoryError):
        gather(3, mock.Mock(side_effect=[LOST, (2, None, MemoryError())]), "open", 300)


@pytest.mark.parametrize("last", [None, (1, "b", None)])
def test_a_lost_link_with_no_cause_is_reported_soon(last):
    with pytest.raises(ConnectionError):
        gather(2, wait := mock.Mock(side_effect=[LOST, last]), "open", 300)
    first, second = (call.args[0] for call in wait.call_args_list)
    assert second <= NEWS_SECONDS < first
