"""What learners have on their disks. A file here is never edited: a new format adds another.

format_1.json has the exercises of commit 586ad8f, and that commit's answer for each stub.
"""

import json
from pathlib import Path

FORMAT_1 = json.loads(Path(__file__).with_name("format_1.json").read_text(encoding="utf-8"))


def solved(name):
    """That exercise notebook, with every answer typed in."""
    notebook, answers = FORMAT_1[name]["notebook"], FORMAT_1[name]["answers"]
    cells = [x | {"source": answers.get(x["id"], x["source"])} for x in notebook["cells"]]
    return notebook | {"cells": cells}
