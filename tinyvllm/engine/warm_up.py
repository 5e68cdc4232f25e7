"""Compiles a runner's kernels and records its graphs, so that no request waits for either."""

from tinyvllm.device import precompile
from tinyvllm.engine.cuda_graphs import CudaGraphs
from tinyvllm.engine.model_runner import ModelRunner
from tinyvllm.sampling.metadata import SamplingRow
from tinyvllm.sampling_params import SamplingParams


def warm_up(runner: ModelRunner, graphs: CudaGraphs) -> None:
    compile_kernels(runner, graphs)  # On every core, where the captures would use one.
    for batch in graphs.blanks():
        runner.run(batch)


def compile_kernels(runner: ModelRunner, graphs: CudaGraphs) -> None:
    """A kernel that these steps miss is still compiled when it is first launched."""
    blanks, logits = graphs.blanks(), runner.forward_pass.buffers.logits

    def steps() -> None:
        for batch in blanks[:16] + blanks[-3:]:  # The smallest and the largest have them all.
            runner.forward(batch)
        runner.sampler.sample(logits[:1], [SamplingRow("", SamplingParams(), 0, 0, 0, None)])

    precompile(steps)
