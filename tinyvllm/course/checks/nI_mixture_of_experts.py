"""Appendix I: routing, and latent attention."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tinyvllm.course.exercises import Exercise
from tinyvllm.course.grading.comparing import case, compare, poisoned, require
from tinyvllm.course.references.experts import gated, routed
from tinyvllm.device import HostArray, Kernel, KernelError, to_device, to_host


def _shares(numbers: HostArray) -> HostArray:
    return np.asarray(numbers / numbers.sum(axis=-1, keepdims=True))


@contextlib.contextmanager
def if_places_collide(advice: str) -> Iterator[None]:
    """A line that races with itself for an output has a wrong index, and lacks no barrier."""
    try:
        yield
    except KernelError as error:
        lines = set(re.findall(r", line (\d+):", str(error)))
        if "a race in global memory" in str(error) and len(lines) == 1:
            error.add_note(f"No barrier will help: two threads worked out the same index. {advice}")
        raise


def check_route_biased(route_biased: Kernel) -> None:
    def run(logits: HostArray, bias: HostArray, top_k: int) -> list[HostArray]:
        outputs = [poisoned((len(logits), top_k), each) for each in (np.int32, np.float32)]
        inputs = to_device(logits, np.float32), to_device(bias, np.float32)
        with if_places_collide(
            "Each token has a row of its own, where only the chosen write. No two threads may "
            "get the same count: think of equal scores, of NaN, and of threads with no expert."
        ):
            route_biased[len(logits), 64](*outputs, *inputs, len(bias), top_k)
        return [to_host(each) for each in outputs]

    for experts, top_k in [(5, 2), (64, 8), (37, 3)]:
        random = np.random.default_rng(experts)
        logits, bias = random.normal(size=(3, experts)), random.normal(-2, 0.3, experts)
        affinity = 1 / (1 + np.exp(-logits))
        wanted = routed(affinity + bias, top_k, True)[0]
        with case(f"the top {top_k} of {experts} experts"):
            chosen, weights = run(logits, bias, top_k)
            mistakes = {
                "The bias has had no part in the choice.": routed(logits, top_k, True)[0],
                "Add the bias after the sigmoid.": routed(logits + bias, top_k, True)[0],
                "The scores all tie. A bias can be negative, so give `fmaxf` -FLT_MAX.": np.tile(
                    np.arange(top_k), (3, 1)
                ),
                "Every token has been given the first one's logits.": np.tile(wanted[0], (3, 1)),
                "The sigmoid has `expf(-logit)`.": routed(1 - affinity + bias, top_k, True)[0],
            }
            compare(chosen, wanted, "`chosen`", relative=0, mistakes=mistakes)
            kept = np.take_along_axis(affinity, wanted, axis=1)
            mistakes = {
                "The bias must stay out of the weights.": _shares(kept + bias[wanted]),
                "Only the chosen experts count in the total.": kept / affinity.sum(1)[:, None],
                "Divide by the total of the chosen affinities.": kept,
            }
            compare(weights, _shares(kept), "`weights`", relative=1e-4, mistakes=mistakes)
    with case("equal scores, of which the lower expert wins"):
        compare(
            run(np.array([[0, 1, 1, 0, 1, 1]]), np.zeros(6), 3)[0],
            [[1, 2, 4]],
            "`chosen`",
            relative=0,
        )
    with case("a padded row, with NaN for its logits"):
        (row,) = run(np.full((1, 6), np.nan), np.zeros(6), 3)[0].tolist()
        require(len(set(row) & set(range(6))) == 3, f"{row} are not three different experts.")


def _expert(gate_up: HostArray, down: HostArray, rows: HostArray) -> HostArray:
    return np.asarray(gated(rows @ gate_up.T) @ down.T)


def _slips_in_mending(
    x: HostArray, router: HostArray, experts: Sequence[Callable[[HostArray], HostArray]], top_k: int
) -> dict[str, HostArray]:
    logits = x @ router.T
    is_chosen = logits >= np.sort(logits)[:, [-top_k]]
    raw = is_chosen * (every := np.exp(logits - logits.max(axis=1, keepdims=True)))
    is_last = is_chosen & (is_chosen.cumsum(axis=1) == top_k)
    weights = {
        "A softmax still divides by a total: that of all the token's experts.": raw,
        "Each token has a total of its own, so sum along axis 1.": raw / every.sum(),
        "The routing weights have not been applied.": is_chosen,
        "An expert overwrites those before it, and should add to them.": is_last * _shares(every),
    }
    results = np.array([expert(x) for expert in experts])
    return {advice: np.einsum("te,eth->th", each, results) for advice, each in weights.items()}


def check_sparse_layer(sparse_layer: Callable[..., HostArray]) -> None:
    random = np.random.default_rng(0)
    for tokens, count, top_k in [(7, 5, 2), (2, 9, 1), (3, 4, 4)]:
        x, router = random.normal(size=(tokens, 6)), random.normal(0, 0.4, (count, 6))
        matrices = [(random.normal(size=(8, 6)), random.normal(size=(6, 4))) for _ in router]
        experts = [functools.partial(_expert, *each) for each in matrices]
        results = {}
        for renormalize, is_early in np.ndindex(2, 2):
            results[renormalize, is_early] = out = np.zeros_like(x)
            chosen, weights = routed(x @ router.T, top_k, bool(renormalize))
            for (token, _), e, w in zip(
                np.ndindex(chosen.shape), chosen.flat, weights.flat, strict=True
            ):
                out[token] += experts[e](w * x[token]) if is_early else w * experts[e](x[token])
        mistakes = {
            "The weights have been renormalized. The softmax is over all the experts.": results[
                1, 0
            ],
            "An expert is not linear, so the weight belongs on its result.": results[0, 1],
            "Both faults are still there: the weights' total, and their place.": results[1, 1],
        } | _slips_in_mending(x, router, experts, top_k)
        with case(f"{tokens} tokens, and the top {top_k} of {count} experts"):
            found = sparse_layer(x.copy(), router.copy(), experts, top_k)
            compare(found, results[0, 0], relative=1e-6, mistakes=mistakes)


def _attend(latents: HostArray, calls: list[HostArray], rows: HostArray) -> HostArray:
    require(not calls, "`attend` reads the whole cache, so call it once, with all the heads.")
    calls.append(rows)
    complaint = f"`attend` takes (heads, latent_dim), and was given {np.shape(rows)}."
    require(np.shape(rows)[1:] == latents.shape[1:], complaint)
    return np.asarray(_shares(np.exp(rows @ latents.T)) @ latents)


def check_latent_attention(latent_attention: Callable[..., HostArray]) -> None:
    random = np.random.default_rng(0)
    for heads, head_dim, value_dim, latent_dim in [(3, 4, 5, 9), (2, 16, 16, 6)]:
        queries, latents = (
            random.normal(size=(heads, head_dim)),
            random.normal(size=(7, latent_dim)),
        )
        to_keys, to_values = (
            random.normal(0, 0.4, (heads, n, latent_dim)) for n in (head_dim, value_dim)
        )
        scores = np.einsum("hd,hdt->ht", queries, to_keys @ latents.T)
        wanted, unscaled, by_latent, no_root = (
            np.einsum("ht,hvt->hv", _shares(np.exp(scores / size**0.5)), to_values @ latents.T)
            for size in (head_dim, 1, latent_dim, head_dim**2)
        )
        mistakes = {
            "The scores have not been scaled, and `attend` does not do that.": unscaled,
            "The scale comes from head_dim, however long the latent is.": by_latent,
            "Divide by the square root of head_dim.": no_root,
        }
        with case(
            f"{heads} heads of {head_dim}, values of {value_dim} and latents of {latent_dim}"
        ):
            attend = functools.partial(_attend, latents, [])
            found = latent_attention(queries, to_keys, to_values, attend)
            compare(found, wanted, relative=1e-6, mistakes=mistakes)


EXERCISES = {
    "rebuild": Exercise("Rebuild the router, with a bias", check_route_biased),
    "debug": Exercise("Mend the layer", check_sparse_layer),
    "transfer": Exercise("Attend to the latents", check_latent_attention),
}
