"""Every Ray here is started by `ray_session`, which holds it to loopback."""

import contextlib
import ipaddress
import os
import secrets
import tempfile
from unittest import mock

import psutil
import pytest


@pytest.fixture(scope="module", autouse=True)
def a_ray_of_our_own():
    """No cluster that the user has named, and no file outside a temporary folder."""
    plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        ours = {"RAY_TMPDIR": folder, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        with mock.patch.dict(os.environ, plain | ours | {"TINYVLLM_DEVICE": "cpu"}, clear=True):
            yield


def family_of(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def living(processes, title=""):
    found = []
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            is_alive = each.is_running() and each.status() != psutil.STATUS_ZOMBIE
            if is_alive and title in " ".join(each.cmdline()):
                found.append(each)
    return found


def assert_stays_on_this_machine(processes):
    """Both ends of every socket, whether it listens or is connected."""
    sockets = []
    for each in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            sockets += each.net_connections("inet")
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 5
    for end in (end for each in sockets for end in (each.laddr, each.raddr) if end):
        assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, end
    # That process reports usage and probes the clouds, and serves the dashboard.
    assert not living(processes, "dashboard/dashboard.py")
    (raylet,) = living(processes, "raylet/raylet")
    assert "--node_ip_address=127.0.0.1" in raylet.cmdline()
    assert raylet.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
