import asyncio
import http.client
import json
import os
import socket
import time
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed

from clined.host.paths import Paths
from clined.host.sockets import users_connecting
from clined.hub import pages
from clined.hub.browsers import SECONDS, Browsers
from tests.support.world import until


def request(world, method, path, secret="", **headers):
    record = world.record()
    connection = http.client.HTTPConnection(record["host"], record["port"])
    try:
        connection.request(method, path, headers={"Authorization": f"Bearer {secret}", **headers})
        response = connection.getresponse()
        return response.status, response.headers, response.read()
    finally:
        connection.close()


def trade(world, name, secret):
    status, _, body = request(world, "POST", f"/dashboard/{name}", secret)
    return json.loads(body) if status == 200 else status


def new_code(world):
    return world.wire().call("dashboard.link")["path"].partition("#code=")[2]


def test_a_link_works_once_and_each_secret_only_for_its_own_step(shared):
    url = urlsplit(shared.json("dashboard")["url"])
    assert (url.port, url.path, url.query) == (shared.record()["port"], "/dashboard/", "")
    code = url.fragment.removeprefix("code=")
    assert trade(shared, "ticket", code) == request(shared, "GET", "/status", code)[0] == 401
    key = trade(shared, "sign-in", code)["key"]
    assert trade(shared, "sign-in", code) == trade(shared, "sign-in", key) == 401
    assert request(shared, "GET", "/status", key)[0] == 401
    granted = trade(shared, "ticket", key)
    assert granted["cwd"] == str(shared.workspace)
    page = shared.wire(token=granted["ticket"])
    assert "sessions" in page.call("session.list")
    assert page.error("dashboard.link") == page.error("token.create", name="x") == "forbidden"
    assert b"authToken" not in request(shared, "GET", "/status", granted["ticket"])[2]


def test_a_browser_keeps_its_address_and_key_over_a_restart_until_it_is_signed_out(world):
    world.scripted()
    first, second = (trade(world, "sign-in", new_code(world))["key"] for _ in range(2))
    unused, port = new_code(world), world.record()["port"]
    world.run("hub", "restart")
    assert world.record()["port"] == port
    for path in filter(os.path.isfile, world.home.root.rglob("*")):
        assert first.encode() not in path.read_bytes(), path
    assert trade(world, "sign-out", "") == 401
    assert trade(world, "sign-out", first) == {}
    assert trade(world, "ticket", first) == 401
    page = world.wire(token=trade(world, "ticket", second)["ticket"])
    assert world.json("dashboard", "--sign-out") == {"signedOut": 1}
    with pytest.raises(ConnectionClosed):
        page.expect("nothing")
    assert trade(world, "ticket", second) == trade(world, "sign-in", unused) == 401


def test_links_and_keys_expire(tmp_path, monkeypatch):
    access = SimpleNamespace(grant=lambda *_: "ticket")
    browsers = Browsers(SimpleNamespace(paths=Paths(tmp_path, environment={}), access=access))
    key, code, now = browsers.sign_in(browsers.invite("")), browsers.invite(""), time.time_ns()
    monkeypatch.setattr(time, "time_ns", lambda: now + SECONDS["code"] * 10**9)
    assert browsers.sign_in(code) is None
    assert browsers.ticket(key)
    monkeypatch.setattr(time, "time_ns", lambda: now + SECONDS["key"] * 10**9)
    assert browsers.ticket(key) is None


def test_another_site_cannot_spend_a_link(shared):
    code = new_code(shared)
    foreign = request(shared, "POST", "/dashboard/sign-in", code, Origin="https://example.invalid")
    assert foreign[0] == 403
    assert "key" in trade(shared, "sign-in", code)


def test_the_kernel_tells_whose_a_connection_is():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        near, far = client.getsockname()[1], server.getsockname()[1]
        assert until(lambda: users_connecting(near, far)) == {os.getuid()}
        assert users_connecting(far, far) == set()


@pytest.mark.parametrize(
    ("users", "refused"), [({os.getuid()}, False), (set(), False), ({os.getuid() + 1}, True)]
)
def test_only_another_user_of_this_machine_is_turned_away(monkeypatch, users, refused):
    monkeypatch.setattr(pages, "users_connecting", lambda *ports: users)
    ends = SimpleNamespace(remote_address=("127.0.0.1", 2), local_address=("127.0.0.1", 1))
    assert asyncio.run(pages._from_another_user(SimpleNamespace(connection=ends))) is refused


def test_only_the_pages_own_files_are_served_under_a_strict_policy_and_with_no_cookie(shared):
    status, headers, body = request(shared, "GET", "/dashboard/")
    assert (status, headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert b"main.js" in body
    policy = headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert request(shared, "GET", "/dashboard/main.js")[1].get_content_type() == "text/javascript"
    assert request(shared, "GET", "/")[1]["Location"] == "/dashboard/"
    assert request(shared, "GET", "/dashboard/../__init__.py")[0] == 404
    assert "Set-Cookie" not in request(shared, "POST", "/dashboard/sign-in", new_code(shared))[1]


def test_the_command_opens_a_browser_or_over_ssh_says_how_to_tunnel(shared):
    browser = shared.workspace / "browser"
    browser.write_text('#!/bin/sh\necho "$1" >> opened\n')
    browser.chmod(0o755)
    desktop, port = {"BROWSER": str(browser)}, shared.record()["port"]
    shared.run("dashboard", "--no-open", env=desktop)
    remote = shared.run("dashboard", env=desktop | {"SSH_CONNECTION": "192.0.2.9 5 192.0.2.1 2222"})
    assert f"ssh -N -L {port}:127.0.0.1:{port} -p 2222 " in remote.stderr
    assert remote.stderr.endswith("@192.0.2.1\n")
    link = shared.run("dashboard", env=desktop).stdout.strip()
    assert until(lambda: shared.words("opened")) == [link]
