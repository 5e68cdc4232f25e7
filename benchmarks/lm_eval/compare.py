"""Scores one task with lm-eval through our server, and through Transformers in float32.

In an environment that has lm_eval[api], torch and transformers, with `tinyvllm serve` running:
python benchmarks/lm_eval/compare.py http://127.0.0.1:8000
"""

import json
import sys
import urllib.request
from pathlib import Path

import lm_eval
import numpy as np
from lm_eval.tasks import TaskManager


def main(url: str) -> None:
    with urllib.request.urlopen(f"{url}/v1/models") as reply:
        model = json.load(reply)["data"][0]["id"]
    ways = {
        "local-completions": {"model": model, "base_url": f"{url}/v1/completions"},
        "hf": {"pretrained": model, "dtype": "float32", "device": "cpu"},
    }
    tasks = TaskManager(include_path=str(Path(__file__).parent), include_defaults=False)
    scores, logprobs = [], []
    for way, arguments in ways.items():
        found = lm_eval.simple_evaluate(way, arguments, tasks=["facts"], task_manager=tasks)
        scores.append([found["results"]["facts"][f"{name},none"] for name in ("acc", "acc_norm")])
        logprobs.append(np.array([each["filtered_resps"] for each in found["samples"]["facts"]]))
        print(f"{way:<18} acc {scores[-1][0]:.4f}, acc_norm {scores[-1][1]:.4f}")
    difference, other_verdict = np.abs(np.subtract(*logprobs)).reshape(-1, 2).T
    print(f"{len(difference)} logprobs differ by {difference.mean():.3f} on average.")
    print(f"They disagree on whether a choice is the greedy one {other_verdict.sum():.0f} times.")
    assert scores[0] == scores[1]


if __name__ == "__main__":
    main(sys.argv[1])
