"""Pictures of an engine at work, from the chunks that its steps really ran."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from matplotlib.patches import Patch

from tinyvllm.course.plots import AMBER, BLUE, PALE, panels

if TYPE_CHECKING:
    from tinyvllm.engine.request import Chunk, Request


def timeline(steps: Sequence[Sequence["Chunk"]], arrivals: Mapping["Request", int]) -> None:
    """A row for each request, from the step at which it arrived to its last."""
    (axes,) = panels(1, 1.6 + 0.33 * len(arrivals))
    for row, (request, arrival) in enumerate(arrivals.items()):
        own = {
            n: chunk for n, step in enumerate(steps) for chunk in step if chunk.request is request
        }
        axes.barh(row, max(own, default=arrival) + 1 - arrival, left=arrival - 0.5, color=PALE)
        for number, chunk in own.items():
            is_prefill = chunk.start < request.prompt_length or chunk.end - chunk.start > 1
            axes.barh(row, 0.88, left=number - 0.44, color=AMBER if is_prefill else BLUE)
            if is_prefill:
                axes.text(
                    number, row, str(chunk.end - chunk.start), ha="center", va="center", size=7
                )
    axes.set_yticks(range(len(arrivals)), [request.request_id for request in arrivals])
    axes.invert_yaxis()
    axes.locator_params("x", integer=True)
    axes.set(xlabel="step", ylabel="request", title="Each column is one pass through the model")
    kinds = {"waiting": PALE, "prefill (tokens)": AMBER, "decode": BLUE}
    axes.legend(handles=[Patch(color=colour, label=kind) for kind, colour in kinds.items()])
