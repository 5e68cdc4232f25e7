"""A copy of the checkout that a test may spoil."""

import json
import shutil
import subprocess

from tests.driving import ROOT, first_on_path, python

_SESSION = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
shell, results = InteractiveShell.instance(), []
for cell in ["%load_ext tinyvllm.course", *json.load(sys.stdin)]:
    with capture_output() as output:
        result = shell.run_cell(cell)
    results.append([result.success, output.stdout])
print(json.dumps(results[1:]))
"""


class Scratch:
    def __init__(self, root):
        self.root = root
        for folder in ("tinyvllm", "notebooks", "solutions", "exercises"):
            shutil.copytree(ROOT / folder, root / folder, ignore=shutil.ignore_patterns(".*"))

    def python(self, *arguments, **options):
        return python(*arguments, cwd=self.root, PYTHONPATH=first_on_path(self.root), **options)

    def tinyvllm(self, *arguments):
        return self.python("-m", "tinyvllm", *arguments)

    def cells(self, *cells):
        """Run cells in one IPython. Return whether each succeeded, and what it printed."""
        result = self.python("-c", _SESSION, stdin=json.dumps(cells), MPLBACKEND="agg")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def text(self, path):
        return (self.root / path).read_text()

    def edit(self, path, old, new):
        assert old in self.text(path)
        (self.root / path).write_text(self.text(path).replace(old, new))

    def cell_for(self, path):
        """A cell with the text of a promoted file, less its header."""
        magic = "module" if path.endswith(".py") else "cuda"
        return f"%%{magic} {path}\n" + self.text(f"tinyvllm/{path}").partition("\n")[2]

    def commit(self):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-mall"]):
            subprocess.run(["git", *command], cwd=self.root, check=True, capture_output=True)
