"""What quantizing costs in perplexity, on 4 passages of 512 tokens from Newton's Opticks.

    python benchmarks/perplexity.py [MODEL...]            # Through the engine's kernels.
    python benchmarks/perplexity.py --numpy [MODEL...]    # In float32, with dequantized weights.

The engine runs what `tinyvllm quantize` writes. With --record, the NumPy figures replace those that
lessons D and E show.
"""

import argparse
import functools
import gc
import json
import tempfile
from pathlib import Path

import numpy as np

from tinyvllm import LLM, SamplingParams
from tinyvllm.commands.quantize import write_quantized
from tinyvllm.course.experiments.perplexity import RECORD, next_token_logprobs, passages
from tinyvllm.device import HostArray
from tinyvllm.loading.checkpoint import Checkpoint
from tinyvllm.loading.config import read_config
from tinyvllm.loading.fp8 import quantize_fp8
from tinyvllm.loading.hub import find_model
from tinyvllm.loading.int4 import quantize_int4
from tinyvllm.loading.schemes import Fp8Scheme, Int4Scheme, Scheme
from tinyvllm.loading.tokenizer import Tokenizer

MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM2-1.7B-Instruct"]
COUNT, LENGTH = 4, 512
METHOD = (
    f"python benchmarks/perplexity.py --numpy --record: {COUNT} passages of {LENGTH} tokens from "
    "opticks.txt, in float32 with dequantized weights. The standard error is that of the mean "
    "difference from bf16 in a token's logprob."
)


def variants(folder: Path) -> dict[str, Scheme | None]:
    config, found = read_config(folder), dict[str, Scheme | None](bf16=None, FP8=Fp8Scheme())
    widths = (config.hidden_size, config.intermediate_size, config.heads * config.head_dim)
    for size in (128, 64, 32):
        if not any(width % size for width in widths):
            found[f"int4, groups of {size}"] = Int4Scheme(size, True)
            found[f"int4, groups of {size}, zero points"] = Int4Scheme(size, False)
    return found


def rounded(scheme: Scheme | None, weight: HostArray) -> HostArray:
    if isinstance(scheme, Int4Scheme):
        return quantize_int4(weight, scheme.group_size, scheme.symmetric).dequantize()
    return quantize_fp8(weight).dequantize() if scheme else weight


def in_numpy(folder: Path, scheme: Scheme | None, texts: list[list[int]]) -> HostArray:
    return next_token_logprobs(Checkpoint(folder), texts, functools.partial(rounded, scheme))


def in_the_engine(folder: Path, scheme: Scheme | None, texts: list[list[int]]) -> HostArray:
    with tempfile.TemporaryDirectory() as scratch:
        if scheme:
            write_quantized(folder, Path(scratch), scheme)
        sizes = {"max_num_seqs": 1, "max_model_len": 2 * LENGTH, "max_num_batched_tokens": LENGTH}
        llm = LLM(scratch if scheme else folder, enforce_eager=True, **sizes)
    params = SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=0)
    outputs = llm.generate([{"prompt_token_ids": ids} for ids in texts], params, use_tqdm=False)
    pairs = (zip(x.prompt_token_ids, x.prompt_logprobs or [], strict=True) for x in outputs)
    return np.array([each[token].logprob for text in pairs for token, each in text if each])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=MODELS, metavar="MODEL")
    parser.add_argument("--numpy", action="store_true")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    if arguments.record and not arguments.numpy:
        parser.error("--record needs --numpy")
    results: dict[str, dict[str, dict[str, float]]] = {}
    for model in arguments.models:
        folder, logprobs = find_model(model), {}
        texts = passages(Tokenizer(folder), COUNT, LENGTH)
        print(model)
        for name, scheme in variants(folder).items():
            found = (in_numpy if arguments.numpy else in_the_engine)(folder, scheme, texts)
            gc.collect()  # The engine's memory is needed for the next.
            logprobs[name] = found
            value, loss = float(np.exp(-found.mean())), logprobs["bf16"] - found
            error = float(loss.std() / np.sqrt(len(loss)))
            row = {"perplexity": round(value, 3), "standard_error": round(error, 4)}
            results.setdefault(model, {})[name] = row
            print(
                f"  {name:<34}{value:8.2f}{np.expm1(loss.mean()):+8.1%} ± {error:.1%}", flush=True
            )
    if arguments.record:
        RECORD.write_text(json.dumps({"method": METHOD, "models": results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
