# Promoted from notebooks/26c_async_scheduling.ipynb.
"""The runner: the forward pass and the sampler. It only ever queues work, and never waits."""

import functools
import math
from array import array
from collections.abc import Callable

from tinyvllm.device import Array, queue_download
from tinyvllm.engine.batch import Batch
from tinyvllm.engine.cuda_graphs import CudaGraphs
from tinyvllm.engine.forward_pass import ForwardPass
from tinyvllm.engine.step import StepInput, StepOutput
from tinyvllm.kernels.loader import load
from tinyvllm.layers.pruning import RowPruning
from tinyvllm.sampling.sampler import Sampler


class ModelRunner:
    def __init__(
        self, forward_pass: ForwardPass, sampler: Sampler, graphs: CudaGraphs | None = None
    ) -> None:
        self.forward_pass, self.sampler, self.graphs = forward_pass, sampler, graphs
        self.pruning: RowPruning | None = None

    def launch(self, step: StepInput) -> Callable[[], StepOutput]:
        if self.pruning:
            self.pruning.is_on = not step.prompts  # A prompt's logprobs need every row.
        logits = self.run(step.batch)
        if step.prompts or any(row.params.logprobs is not None for row in step.sampling):
            return self.sample_and_score(logits, step)
        tokens = queue_download(self.sampler.sample(logits, step.sampling))
        return lambda: StepOutput(tokens()[:, None].tolist(), {}, [])

    def run(self, batch: "Batch[array[int]]") -> Array:
        """Queue the forward pass, and return where its logits will be."""
        logits = self.forward_pass.buffers.logits[: len(batch.output_rows)]
        has_graph = self.graphs and self.graphs.pad(batch)
        self.forward_pass.send(batch)
        if self.graphs and has_graph:
            self.graphs.launch(batch, functools.partial(self.forward, batch))
        else:
            self.forward(batch)
        return logits

    def forward(self, batch: "Batch[array[int]]") -> None:
        tokens, inputs = len(batch.ids), self.forward_pass.inputs  # The ids come first there.
        kernel = load("feed_back.cu").feed_back
        kernel[math.ceil(tokens / 256), 256](inputs, self.sampler.tokens, tokens)
        self.forward_pass.launch(batch)

    def reset(self) -> None:
        self.forward_pass.backend.reset()

    def sample_and_score(self, logits: Array, step: StepInput) -> Callable[[], StepOutput]:
        """For appendix Ac: the logprobs come back with the tokens."""
        from tinyvllm.sampling.logprobs import RawLogits, score_prompt

        model, residual = self.forward_pass.model, self.forward_pass.buffers.residual
        prompts = [
            score_prompt(model, residual[span.row :], span.targets, span.likeliest)
            for span in step.prompts
        ]
        raw = RawLogits(logits, step.sampling)  # Before the sampler changes them.
        drawn = self.sampler.sample(logits, step.sampling)
        tokens, scores = queue_download(drawn), raw.score(drawn)
        return lambda: StepOutput(tokens()[:, None].tolist(), scores(), [x() for x in prompts])
