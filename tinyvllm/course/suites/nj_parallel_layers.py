"""Appendix J: the split vocabulary, and the whole split model."""

from array import array
from unittest import mock

import numpy as np

from tinyvllm.config import EngineConfig
from tinyvllm.course.experiments.ranks import run_ranks
from tinyvllm.course.grading.comparing import case, compare, poisoned, random_bf16, require, same
from tinyvllm.course.references.oracle import run_oracle
from tinyvllm.course.suites import on_each_device
from tinyvllm.course.suites.tiny_model import tiny_model
from tinyvllm.device import HostArray, to_device, to_host, upload
from tinyvllm.distributed.communicator import Communicator
from tinyvllm.distributed.parallel_layers import follow_rank_0, parallelize
from tinyvllm.distributed.sharding import Shard
from tinyvllm.engine.assembly import build_runner
from tinyvllm.engine.batch import Batch
from tinyvllm.kernels.elementwise.vocab_shards import join_logits, shard_embedding
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.sampling.sampler import Sampler

IDS = [0, 111, 112, 210, 57]


def check_parallel_layers() -> None:
    _check_kernels()
    _check_model()
    _check_tokens()


@on_each_device
def _check_kernels() -> None:
    ids = np.array([9, 10, 14, 15, 0, 12], np.int32)
    for width in (24, 8200):
        (host, table), out = random_bf16(5, width), poisoned((6, width))
        with case(f"a shard with ids 10 to 14, rows of {width}, and the ids {ids.tolist()}"):
            shard_embedding(out, table, to_device(ids), 10)
            wanted = host[(ids - 10) % 5] * (abs(ids - 12) <= 2)[:, None]
            compare(out, wanted, relative=0, unwritten="Another rank's id must get zeros.")
    shards = np.arange(3 * 2 * 104, dtype=np.float32).reshape(3, 2, 104)
    with case("3 shards of 104 logits for 2 tokens, and a vocabulary of 300"):
        join_logits(logits := poisoned((2, 300), np.float32), to_device(shards))
        compare(logits, np.concatenate(shards, axis=1)[:, :300], relative=0)


def _check_model() -> None:
    checkpoint = Checkpoint(tiny_model(num_hidden_layers=2, intermediate_size=208))
    options = EngineConfig(max_num_seqs=8, max_num_batched_tokens=8, enforce_eager=True)
    lists: list[list[int]] = [IDS, [*range(5)], [0] * 5, [], [1, 2, 4], [0, 5], [0]]

    def one(group: Communicator) -> tuple[HostArray, list[str]]:
        shard = Shard(checkpoint.config, checkpoint.__getitem__, group.rank, group.size)
        forward_pass = build_runner(shard, options, 1, 1, tuned=False).forward_pass
        watched = mock.Mock(wraps=group, rank=group.rank, size=group.size)
        parallelize(forward_pass.model, watched, 211, 8)
        same(forward_pass.model.config.vocab_size, 211, "the split model's vocab_size")
        forward_pass.buffers = forward_pass.buffers._replace(logits=poisoned((8, 211), np.float32))
        logits = forward_pass.run(Batch._make(array("i", each) for each in lists))
        return to_host(logits), [name for name, _, _ in watched.mock_calls]

    with case("a model of 2 layers on 2 ranks"):
        (first, calls), (second, _) = run_ranks(2, one)
        require(
            (count := calls.count("all_reduce")) == 5,
            f"A pass made {count} all-reduces. It needs one for the embedding, and two a layer.",
        )
        compare(first, run_oracle(checkpoint, IDS).logits[[1, 2, 4]], absolute=0.1)
        compare(second, first, "rank 1's logits against rank 0's", relative=0)


def _check_tokens() -> None:
    def one(group: Communicator) -> list[int]:
        share = follow_rank_0(sampler := Sampler(4, ()), group)
        upload(sampler.tokens, np.arange(4, dtype=np.int32) + 10 * group.rank)
        share()
        return list(to_host(sampler.tokens).tolist())

    with case("3 ranks, of which rank r has drawn the tokens from 10 * r on"):
        for rank, tokens in enumerate(run_ranks(3, one)):
            own = {"It has kept its own.": [*range(10 * rank, 10 * rank + 4)]}
            same(tokens, [0, 1, 2, 3], f"the list of rank {rank}'s tokens", own)
