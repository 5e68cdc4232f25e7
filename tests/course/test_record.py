import random
import time
from concurrent.futures import ThreadPoolExecutor

from tests.course.record import Turns


def test_a_timed_cell_runs_alone_and_the_others_do_not():
    turns, inside, seen = Turns(), [], set()

    def notebook(seed):
        for is_timed in random.Random(seed).choices([False, True], k=8):
            turns.enter(is_timed)
            inside.append(is_timed)
            time.sleep(0.002)
            seen.add(tuple(inside))
            inside.remove(is_timed)
            turns.leave(is_timed)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(notebook, range(6)))
    assert {each for each in seen if True in each} == {(True,)}
    assert (False, False) in {each[:2] for each in seen}
