"""Both APIs against a real server and a real model. docs/models.md says how to opt in."""

import contextlib
import os
import shutil
import socket
import subprocess

import httpx2
import pytest

from tests.support.world import until

WEIGHTS = os.environ.get("CLINED_TEST_GGUF")

pytestmark = [
    pytest.mark.skipif(
        not (WEIGHTS and shutil.which("llama-server")),
        reason="needs llama-server, and a model's path in CLINED_TEST_GGUF",
    ),
    pytest.mark.parametrize("provider", ["anthropic", "openai-compatible"]),
]


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c 2048 -np 1 -t 1 -tb 1 --temp 0 --jinja".split()
    url = f"http://127.0.0.1:{port}"

    def ready():
        assert process.poll() is None, "llama-server has exited"
        with contextlib.suppress(httpx2.TransportError):
            return httpx2.get(f"{url}/health", trust_env=False).is_success

    with subprocess.Popen(["nice", "llama-server", "-m", WEIGHTS, *options]) as process:
        try:
            until(ready)
            yield f"{url}/v1"
        finally:
            process.kill()


@pytest.fixture
def ask(world, server, provider):
    world.run("auth", provider, "-k", "no-key-needed", "-m", "smol", "-b", server)
    flags = ("--backend", "local", "--partial", "-s", "Answer briefly.")
    return lambda *arguments, **options: world.lines(*flags, *arguments, **options)


def test_a_streamed_run_completes_and_can_be_continued(ask):
    *lines, result = ask("What is the capital of France?")

    assert "Paris" in result["text"]
    assert any(line["partial"] for line in lines if line["say"] == "text")
    assert result["usage"]["inputTokens"] > result["usage"]["outputTokens"] > 0
    assert "Rome" in ask("--id", result["sessionId"], "What is the capital of Italy?")[-1]["text"]


def test_the_servers_own_overflow_error_is_recognised(ask):
    assert "cannot be shortened" in ask("many words " * 3000, status=1)[-1]["text"]
