"""distributed_executor_backend="ray", on a real Ray."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.distributed.conftest import split_folder  # noqa: F401
from tests.driving import answers, assert_same_answer, greedy
from tests.on_ray.conftest import assert_stays_on_this_machine, family_of, living
from tests.server.stressing import until
from tinyvllm import LLM, SamplingParams
from tinyvllm.distributed.executor import WorkerError
from tinyvllm.distributed.ray_executor import RayExecutor

pytestmark = pytest.mark.slow
OPTIONS = {"max_num_seqs": 2, "num_gpu_blocks_override": 64, "max_model_len": 1000}
ON_RAY = OPTIONS | {"tensor_parallel_size": 2, "distributed_executor_backend": "ray"}
# With no `__main__` guard.
SCRIPT = f"""
import sys
from tinyvllm import LLM, SamplingParams
llm = LLM(sys.argv[1], **{ON_RAY})
llm.generate("a", SamplingParams(max_tokens=2), use_tqdm=False)
print("answered", flush=True)
input()
"""


@pytest.fixture
def folder(request):
    return request.getfixturevalue("split_folder")


def test_two_engines_share_one_ray_which_ends_with_the_last(folder):
    """In one test, since Ray is slow to start."""
    import ray

    before = set(family_of(None))
    with ThreadPoolExecutor(1) as pool:  # The thread that asked for Ray may end.
        llm = pool.submit(LLM, folder, **ON_RAY).result()
    ranks = living(family_of(None), "ray::Rank")
    assert len(ranks) == 2

    alone, prompts = LLM(folder, **OPTIONS), [[1, 2, 3] * 7, [9, 8]]
    both = (answers(each, prompts, greedy(12)) for each in (llm, alone))
    for prompt, found, wanted in zip(prompts, *both, strict=True):
        assert_same_answer(folder, prompt, found, wanted)
    params = SamplingParams(seed=3, max_tokens=6)
    assert answers(llm, prompts, params) == answers(alone, prompts, params)
    assert_stays_on_this_machine(set(family_of(None)) - before)

    other = RayExecutor(1)
    (third,) = set(living(family_of(None), "ray::Rank")) - set(ranks)
    with pytest.raises(AttributeError, match="no_such_method"):  # A worker's error keeps its type.
        other.call("no_such_method", timeout=60)

    ranks[1].kill()
    with pytest.raises(WorkerError, match=r"Rank \d's process has ended"):
        answers(llm, prompts, greedy(12))
    until(lambda: not living(ranks), "the other rank to be stopped", 120)
    assert other.call("address", timeout=60) == [None]

    family = set(family_of(None)) - before
    third.suspend()
    with pytest.raises(WorkerError, match=r"within 0\.5 s from rank 0"):
        other.call("address", timeout=0.5)
    other.close()
    other.close()
    assert living(family) == []
    assert not ray.is_initialized()


def test_nothing_outlives_a_script_that_is_killed(folder, tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, script, folder], **pipes) as process:
        family = []
        try:
            assert "answered\n" in process.stdout
            family = family_of(process.pid)
            assert len(living(family, "ray::Rank")) == 2
            process.kill()
            until(lambda: not living(family), "Ray's processes to end", 30)
        finally:
            process.kill()
            for each in living(family):
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()


def test_without_the_extra_the_error_names_the_command(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(RuntimeError, match=r'pip install "\.\[ray\]"'):
        LLM(folder, **ON_RAY)
