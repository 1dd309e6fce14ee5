import threading
import time

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config

from skrank._core.threads import Threads, map_threads, thread_count


def test_an_interrupt_stops_the_threads_without_running_the_rest():
    started = []

    def work(item):
        started.append(item)
        if item == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(map_threads(work, range(1000), 2))
    assert len(started) < 10


def test_workers_of_joblib_keep_to_their_share_of_the_cores():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)(delayed(thread_count)(n) for n in (None, -1, 3)) == [1, 1, 3]


def test_results_come_in_order_from_no_more_threads_than_asked_and_never_far_ahead():
    delays, started, idents = np.random.default_rng(0).random(200) / 2000, [], set()

    def work(item):
        started.append(item)
        idents.add(threading.get_ident())
        time.sleep(delays[item])
        return item

    for place, result in enumerate(map_threads(work, range(200), 3)):
        assert result == place and max(started) < place + 9
    assert sorted(started) == list(range(200)) and 1 < len(idents) <= 3


def test_a_pool_can_be_used_from_within_its_own_tasks():
    threads = Threads(2)
    sums = threads.map(lambda n: sum(threads.map(abs, range(n))), range(30))
    assert list(sums) == [n * (n - 1) // 2 for n in range(30)]


def test_threads_end_with_their_pool():
    workers = set(map_threads(lambda _: time.sleep(0.01) or threading.current_thread(), [0] * 9, 3))
    workers.discard(threading.current_thread())
    for worker in workers:
        worker.join(timeout=60)
    assert workers and not any(worker.is_alive() for worker in workers)
