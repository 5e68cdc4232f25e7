"""`tinyvllm serve --replicas`, as a user starts it."""

import contextlib
import http.client
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import openai
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.on_ray.conftest import family_of, living
from tests.server.stressing import until


class Replicated:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def wait_until_ready(self):
        def address():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"tinyvllm: serving m at http://(.*)/v1", self.log.read_text())

        self.host = until(address, "the server", 300)[1]
        url = f"http://{self.host}/v1"
        self.client = openai.OpenAI(base_url=url, api_key="key", max_retries=0, timeout=120)

    def begin(self, body=None, path="/v1/completions", **headers):
        connection = http.client.HTTPConnection(self.host, timeout=120)
        raw = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Authorization": "Bearer key"} | headers
        connection.request("GET" if body is None else "POST", path, raw, headers)
        return connection

    def ask(self, *arguments, **headers):
        with contextlib.closing(self.begin(*arguments, **headers)) as connection:
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name):
        """By replica."""
        families = text_string_to_metric_families(self.ask(None, "/metrics")[1])
        samples = [x for each in families for x in each.samples if x.name == f"tinyvllm:{name}"]
        return {each.labels["replica"]: each.value for each in samples}

    def wait_for_running(self, *counts):
        until(
            lambda: sorted(self.metric("num_requests_running").values()) == [*counts], counts, 120
        )

    def family(self):
        return family_of(self.process.pid)


@contextlib.contextmanager
def replicated(folder, *flags):
    command = [sys.executable, "-m", "tinyvllm", "serve", str(folder), "--port", "0"]
    command += ["--served-model-name", "m", "--api-key", "key", *map(str, flags)]
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            (server := Replicated(process, Path(log.name))).wait_until_ready()
            yield server
        finally:
            for each in living(family_of(process.pid)) if process.poll() is None else []:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()
