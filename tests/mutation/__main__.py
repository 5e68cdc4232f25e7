"""The mutation run. docs/contributing.md describes it."""

import argparse
import json
import random
import sys
from collections import Counter
from pathlib import Path

from tests.mutation.mutants import mutants
from tests.mutation.running import REFUSED, outcomes
from tests.mutation.targets import equivalents, targets

REQUIRED = 0.9


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.mutation")
    parser.add_argument("only", nargs="*", help="lessons, paths or exercises: 06, llm.py, 06.debug")
    parser.add_argument("--kind", choices=["files", "solutions"], help="default: both")
    parser.add_argument("--seed", type=int, default=0, help="chooses each line's edit")
    parser.add_argument("--sample", type=int, help="try this many mutants, drawn from them all")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--log", type=Path, help="keep outcomes here, and skip those it refused")
    parser.add_argument("--feedback", action="store_true", help="print what each refusal says")
    arguments = parser.parse_args(argv)

    log = arguments.log
    rows = map(json.loads, log.read_text().splitlines()) if log and log.exists() else []
    known = {(name, label): outcome for name, label, outcome in rows if outcome != "survived"}
    excused, total = equivalents(), Counter()
    for target, chosen in _choose(arguments):
        harmless = excused.get(target.name, {})
        counts = Counter(known[key] for x in chosen if (key := (target.name, x.label)) in known)
        fresh = [each for each in chosen if (target.name, each.label) not in known]
        counts["equivalent"] = sum(each.label in harmless for each in fresh)
        fresh = [each for each in fresh if each.label not in harmless]
        for mutant, outcome, feedback in outcomes(target, fresh, arguments.jobs) if fresh else []:
            counts[outcome] += 1
            if outcome not in ("refused", "invalid") or arguments.feedback:
                print(f"  {outcome}: {target.name}:{mutant.line}  {mutant.label}")
            if arguments.feedback and feedback:
                print("      " + feedback.replace("\n", "\n      "))
            if log:
                with log.open("a") as file:
                    print(json.dumps([target.name, mutant.label, outcome]), file=file)
        print(f"{target.lesson:>2} {target.name}: {_summary(counts)}", flush=True)
        total += counts
    print(f"In all: {_summary(total)}")
    refused = sum(total[each] for each in REFUSED)
    return 0 if refused and refused >= REQUIRED * (refused + total["survived"]) else 1


def _choose(arguments):
    every = [
        (target, mutants(target.text, target.is_python, arguments.seed))
        for target in targets()
        if not arguments.only or {target.lesson, target.name} & set(arguments.only)
        if arguments.kind != ("solutions" if target.name[0].islower() else "files")
    ]
    if arguments.sample:
        keys = [(target.name, each.label) for target, found in every for each in found]
        drawn = set(random.Random(arguments.seed).sample(keys, min(arguments.sample, len(keys))))
        every = [
            (x, [each for each in found if (x.name, each.label) in drawn]) for x, found in every
        ]
    return [(target, found) for target, found in every if found]


def _summary(counts):
    refused = sum(counts[each] for each in REFUSED)
    tried = refused + counts["survived"]
    others = [f"{counts[x]} {x}" for x in ("hung", "crashed", "equivalent", "invalid") if counts[x]]
    return "; ".join([f"{refused} of {tried} refused ({refused / max(tried, 1):.1%})", *others])


if __name__ == "__main__":
    sys.exit(main())
