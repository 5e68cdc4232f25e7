"""Notebook Jb."""

POLICY = "replicas/policy.py"
DIGEST = 'hashlib.sha256(f"{key}|{replica}".encode()).digest()'
BEST = "max(free, key=score)"

EXERCISES = [
    ("enumerate(tokens, 1)", "enumerate(tokens)", "one short"),
    ("    node.replicas.add(replica)", "node.replicas.add(replica)", "every prefix"),
    ("                break", "                continue", "it should be"),
    ("finally:", "except ZeroDivisionError:\n        pass\n    else:", "busier for ever"),
    ("if replica in loads:", "if True:", "KeyError"),
    ("if replica in loads:", "if loads.setdefault(replica, 1):", "back in `loads`"),
    ("if replica in loads:", "if replica not in loads:\n            return\n        else:", "eats"),
    ("yield from events", "yield from list(events)", "as it comes"),
    (DIGEST, "hash((key, replica))", "Use hashlib"),
    ("{key}|{replica}", "{replica}", "unevenly"),
    (BEST, "sorted(free)[score('')[0] % len(free)]", "lost their cache"),
    (BEST, "free[score('')[0] % len(free)]", "different orders"),
    ("load < limit", "load <= limit", "passed over"),
    ("min(loads, key=loads.get)", "max(loads, key=score)", "set of replicas"),
    ("min(loads, key=loads.get)", "min(loads)", "set of replicas"),
    ("                break", "                return", "gave None"),
    ("lengths |= ", "lengths = ", "shorter matches"),
    (
        "node = node.children.setdefault(token, Trie())",
        "node.children[token] = Trie(); node = node.children[token]",
        "replaced a child",
    ),
]

PROMOTIONS = [
    (POLICY, "last + text[", "text[", "chunks before it"),
    (POLICY, "reversed(hashes)", "hashes", "start was forgotten"),
    (POLICY, "self.held.move_to_end(each)", "pass", "count as recent"),
    (POLICY, "4 * longest >= len(hashes)", "True", "each replica gets"),
    (POLICY, " if loads[x] <= limit", "", "slack=3"),
    (POLICY, "if len(best) > 1:", "if True:", "winning a tie"),
    (POLICY, "self.indexes[chosen].add(hashes)", "pass", "a later turn"),
]

ALSO_RIGHT = [
    (BEST, "min(free, key=score)"),
    ("hashlib.sha256(", "hashlib.md5("),
]
