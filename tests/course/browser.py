"""JupyterLab in Chromium, on a copy of the checkout, driven with keys as a learner would."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

from playwright.sync_api import sync_playwright

from tests.driving import first_on_path

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
_PANEL = "window.jupyterapp.shell.currentWidget"
_CELLS = f"[...{_PANEL}.model.cells]"


@contextlib.contextmanager
def jupyterlab(root):
    """Yield a function that opens one of the notebooks under `root`."""
    home = root.parent / "jupyter"
    folders = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    flags = ["--no-browser", "--allow-root", "--port=0", "--expose-app-in-browser"]
    flags += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *flags],
        cwd=root,
        env=os.environ | folders | {"PYTHONPATH": first_on_path(root)},
        stderr=subprocess.DEVNULL,
    )
    try:
        while not list(home.glob("RUNTIME/jpserver-*-open.html")):
            assert server.poll() is None, "JupyterLab did not start"
            time.sleep(0.2)
        about = json.loads(next(home.glob("RUNTIME/jpserver-*.json")).read_text())
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM)
            page = browser.new_page(viewport={"width": 1200, "height": 900})
            page.set_default_timeout(180_000)
            yield lambda path: Tab(page, f"{about['url']}doc/tree/{path}?token={about['token']}")
    finally:
        server.terminate()
        server.wait()


class Tab:
    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        self._wait_for_kernel()

    def sources(self):
        return self.page.evaluate(f"{_CELLS}.map(cell => cell.sharedModel.getSource())")

    def find(self, words):
        return next(index for index, source in enumerate(self.sources()) if words in source)

    def put_cursor(self, index, at, length=0):
        self.page.evaluate(
            f"""async ([index, at, length]) => {{
                const notebook = {_PANEL}.content;
                notebook.activeCellIndex = index;
                await notebook.scrollToItem(index);
                await notebook.activeCell.ready;
                notebook.mode = "edit";
                const editor = notebook.activeCell.editor;
                editor.focus();
                const [start, end] = [at, at + length].map(x => editor.getPositionAt(x));
                editor.setSelection({{start, end}});
            }}""",
            [index, at, length],
        )

    def replace(self, index, old, new):
        self.put_cursor(index, self.sources()[index].index(old), len(old))
        self.page.keyboard.insert_text(new) if new else self.page.keyboard.press("Backspace")

    def run(self, index):
        """Press Ctrl+Enter in the cell, and return what it then shows."""
        self.put_cursor(index, 0)
        self.page.evaluate(f"{_CELLS}[{index}].executionCount = null")
        self.page.keyboard.press("Control+Enter")
        self.page.wait_for_function(f"{_CELLS}[{index}].executionCount !== null")
        self._wait_for_kernel()
        return self.shown(index)

    def shown(self, index):
        outputs = self.page.evaluate(f"{_CELLS}[{index}].outputs.toJSON()")
        return "\n".join("".join(x.get("text", x.get("traceback", ""))) for x in outputs)

    def command(self, name):
        self.page.evaluate("async name => { await window.jupyterapp.commands.execute(name) }", name)
        self._wait_for_kernel()

    def restart(self):
        self.page.evaluate(f"async () => {{ await {_PANEL}.sessionContext.restartKernel() }}")
        self._wait_for_kernel()

    def _wait_for_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus == 'idle'"
        )
