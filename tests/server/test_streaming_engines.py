"""`AsyncLLM`, `LLMEngine` and `EngineArgs`, by the paths at which vLLM has them."""

import asyncio
import dataclasses

import psutil
import pytest
from tinyvllm.engine.arg_utils import AsyncEngineArgs
from tinyvllm.utils.argparse_utils import FlexibleArgumentParser
from tinyvllm.v1.engine.async_llm import AsyncLLM
from tinyvllm.v1.engine.exceptions import EngineDeadError

from tests.driving import assert_idle, greedy
from tinyvllm import LLM, EngineArgs, LLMEngine, SamplingParams
from tinyvllm.arg_utils import engine_options
from tinyvllm.cli import build_parser, main
from tinyvllm.config import EngineConfig, read_options
from tinyvllm.sampling_params import RequestOutputKind

SMALL = {"num_gpu_blocks_override": 8000, "max_num_seqs": 4}
RICH = SamplingParams(n=2, seed=5, temperature=50, max_tokens=6, logprobs=1, prompt_logprobs=1)
ENDLESS = greedy(90_000, ignore_eos=True)


@pytest.fixture(scope="module")
def wanted(talking_folder):
    (output,) = LLM(talking_folder, **SMALL).generate("Hello", RICH, use_tqdm=False)
    return dataclasses.replace(output, request_id="r")


def assert_adds_up(outputs, kind, wanted):
    assert [each.finished for each in outputs] == [False] * (len(outputs) - 1) + [True]
    assert (len(outputs) == 1) == (kind is RequestOutputKind.FINAL_ONLY)
    for whole in wanted.outputs:
        pieces = [x for each in outputs for x in each.outputs if x.index == whole.index]
        if kind is not RequestOutputKind.DELTA:
            assert all(whole.text.startswith(each.text) for each in pieces)
            pieces = pieces[-1:]
        assert "".join(each.text for each in pieces) == whole.text
        assert [token for each in pieces for token in each.token_ids] == whole.token_ids
        assert [x for each in pieces for x in each.logprobs] == whole.logprobs
        assert pieces[-1].cumulative_logprob == pytest.approx(whole.cumulative_logprob)
        assert pieces[-1].finish_reason == whole.finish_reason
    assert (outputs[0].prompt, outputs[0].prompt_logprobs) == ("Hello", wanted.prompt_logprobs)


@pytest.mark.parametrize("kind", RequestOutputKind)
def test_an_engine_that_its_caller_steps(talking_folder, wanted, kind):
    engine, outputs = LLMEngine.from_engine_args(EngineArgs(talking_folder, **SMALL)), []
    engine.add_request("r", "Hello", dataclasses.replace(RICH, output_kind=kind))
    engine.add_request("unwanted", [1, 2], ENDLESS)
    with pytest.raises(ValueError, match="'r' is in use"):
        engine.add_request("r", "Hello", RICH)
    engine.abort_request(["unwanted", "unknown"])
    while engine.has_unfinished_requests():
        outputs += engine.step()
    assert_adds_up(outputs, kind, wanted)
    assert_idle(engine.llm)


@pytest.mark.slow
def test_the_async_engine(talking_folder, wanted):
    before = psutil.Process().children()
    engine = AsyncLLM.from_engine_args(AsyncEngineArgs(model=talking_folder, **SMALL))
    chat = [{"role": "user", "content": "Hello"}]
    assert engine.get_tokenizer().apply_chat_template(chat, tokenize=False) == "Hello"

    async def collect(prompt, params, name="r"):
        return [each async for each in engine.generate(prompt, params, name)]

    async def run():
        for kind in RequestOutputKind:
            outputs = await collect("Hello", dataclasses.replace(RICH, output_kind=kind))
            assert_adds_up(outputs, kind, wanted)
        with pytest.raises(ValueError, match="logit_bias"):  # The other process refuses this.
            await collect("Hello", SamplingParams(logit_bias={99_999: 1}))

        # These fill the batch, so the last request runs only if their places are given up.
        tasks = [asyncio.create_task(collect("a", ENDLESS, name)) for name in "abcd"]
        await asyncio.sleep(0.1)
        await engine.abort("a")
        assert (await tasks[0])[-1].outputs[0].finish_reason == "abort"
        tasks.append(asyncio.create_task(collect("a", ENDLESS, "a")))
        await asyncio.sleep(0.05)
        tasks[1].cancel()
        assert (await collect("b", greedy(2)))[-1].finished

        engine.shutdown()
        for each in (*tasks[2:], collect("b", greedy(2))):
            with pytest.raises(EngineDeadError, match="shut down"):
                await each

    asyncio.run(asyncio.wait_for(run(), 60))
    assert psutil.Process().children() == before


def test_flags_engine_args_and_options_have_one_definition():
    parser = EngineArgs.add_cli_args(FlexibleArgumentParser())
    for defaults in (vars(parser.parse_args([])), dataclasses.asdict(EngineArgs())):
        assert defaults.pop("model") is None and read_options(defaults) == EngineConfig()
    words = ["--max_model_len", "2K", "--no-enable-prefix-caching", "-q", "fp8", "-tp", "1"]
    words += ["--gpu_memory_utilization=0.5", "--speculative-config", '{"a_b": 1}']
    options = {"max_model_len": 2048, "enable_prefix_caching": False, "quantization": "fp8"}
    options |= {"gpu_memory_utilization": 0.5, "speculative_config": {"a_b": 1}}
    assert EngineArgs.from_cli_args(parser.parse_args(words)) == EngineArgs(**options)
    served = engine_options(build_parser().parse_args(["serve", *words]))
    assert served == options | {"max_num_batched_tokens": 6144}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-pp", "2"], "'pipeline_parallel_size' at 2, only at 1"),
        (["-tp", "2", "--distributed-executor-backend", "uni"], "needs tensor_parallel_size=1"),
        (["--dtype", "half"], "dtype must be one of"),
        (["--allowed-origins", "localhost:3000"], "not localhost:3000"),
        (["--enable-auto-tool-choice"], "needs --tool-call-parser"),
        (["--enable-lora"], "'enable_lora' at True"),
        (["--tokenizer", "other/model"], "'tokenizer' at 'other/model'"),
    ],
)
def test_a_flag_that_asks_for_what_is_absent_is_refused_at_once(flags, words, capsys):
    assert main(["serve", "no/model", "--port", "0", *flags]) == 1
    assert words in capsys.readouterr().err
