"""Runs every kernel on a real GPU, with NVIDIA's own headers, and keeps the results."""

import numpy as np

from tests.conformance.cases import FILES, RESULTS, cases, new_inputs, run, source_of
from tinyvllm.device import Module, current
from tinyvllm.device.cuda import nvrtc

if __name__ == "__main__":
    if current().name != "cuda":
        raise SystemExit("These results must come from a GPU.")
    x, n = new_inputs()
    results = {"device": f"{current().description}, NVRTC {nvrtc.version()}", "x": x, "n": n}
    for file in FILES:
        module = Module(source_of(file))
        for case in cases(file):
            first, *others = (run(module, case, x, n) for _ in range(3))
            assert all(each.tobytes() == first.tobytes() for each in others), f"{case.name} varies"
            results[f"{file}/{case.name}"] = first
    np.savez_compressed(RESULTS, **results)
    print(f"Recorded {len(results) - 3} kernels on {results['device']}.")
