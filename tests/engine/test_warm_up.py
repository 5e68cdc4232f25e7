import threading
from unittest import mock

import numpy as np
import pytest

from tests.driving import greedy, tiny_llm
from tinyvllm.device import compile_cuda, current, precompile, to_device, to_host
from tinyvllm.engine.warm_up import compile_kernels


@pytest.mark.parametrize("most", [1, 40])
def test_every_kernel_that_serving_launches_is_compiled_ahead(tiny_folder, most):
    llm, device = tiny_llm(tiny_folder, tuned=True, max_num_seqs=most), current()
    llm.engine.core.runner.graphs.max_tokens = 256
    runner = llm.engine.core.runner
    runner.graphs.replays.clear()  # So that every launch passes through Python again.
    with mock.patch.object(device, "compile", wraps=device.compile) as compile_:
        compile_kernels(runner, runner.graphs)
    with mock.patch.object(device, "launch", wraps=device.launch) as launch:
        params = [
            greedy(tokens) for tokens in [7, 6, *[5] * 14, *[4] * 8, *[3] * 8, *[2] * 8][:most]
        ]
        llm.generate([[1, 2, 3]] * most, params, use_tqdm=False)
        for length in (10, 30, 300):  # The last is too long for a graph.
            llm.generate([length % 7] * length, greedy(1), use_tqdm=False)
    launched = {call.args[0].module for call in launch.call_args_list}
    assert launched == {call.args[0] for call in compile_.call_args_list}


def test_precompiling_runs_nothing_and_lets_other_threads_launch():
    add = compile_cuda("__global__ void add(int* out, int n) { *out += n; }").add
    out = to_device([0], np.int32)

    def work():
        add[1, 1](out, 1)
        (other := threading.Thread(target=add[1, 1], args=(out, 10))).start()
        other.join()

    precompile(work)
    add[1, 1](out, 100)
    assert to_host(out)[0] == 110
