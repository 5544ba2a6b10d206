import contextlib
import gzip
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clined.agent.tools import fetching

HTML = "<style>p{}</style><h1>Caf\xe9</h1><p>a  &amp;\n<a href=b>c</a><pre>x\n  y</pre><script>no()"
PAGES = {
    "/page": (200, {"Content-Type": "text/html; charset=latin-1"}, HTML.encode("latin-1")),
    "/moved": (302, {"Location": "/page"}, b""),
    "/loop": (302, {"Location": "/loop"}, b""),
    "/to-file": (302, {"Location": "file:///nonexistent"}, b""),
    "/packed": (200, {"Content-Encoding": "gzip"}, gzip.compress(b"x" * 20_000_000, 1)),
    "/picture": (200, {"Content-Type": "image/png"}, b"png"),
    "/short": (200, {"Content-Length": "100"}, b"only this"),
}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = PAGES.get(
            self.path, (404 if self.path == "/none" else 200, {}, b"")
        )
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)
            while self.path in ("/endless", "/drip"):
                self.wfile.write(b"x" * (65536 if self.path == "/endless" else 1))
                time.sleep(0.001)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def fetch(bench, url, private=True):
    bench.options = {"fetch_private": private}
    return bench.call("fetch_web_content", requests=[{"url": url}])


def test_a_page_comes_as_text_with_its_links(bench, site):
    text = fetch(bench, f"{site.url}/moved").result.text
    assert text == f"{site.url}/page (text/html)\n\nCafé\n\na & c <{site.url}/b>\nx\n  y"


@pytest.mark.parametrize("path", ["/endless", "/packed"])
def test_a_page_is_bounded(bench, site, path):
    text = fetch(bench, site.url + path).result.text
    assert len(text) < 41_000 and text.endswith("xx\n[The rest is left out.]")


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        *(("/none", "404"), ("/loop", "redirects"), ("/picture", "not text")),
        *(("/to-file", "only http"), ("/short", "cut off")),
    ],
)
def test_failures_are_named(bench, site, path, complaint):
    assert complaint in fetch(bench, site.url + path).error


def test_a_server_that_drips_is_given_up_on(bench, site, monkeypatch):
    monkeypatch.setattr(fetching, "TIMEOUT_SECONDS", 0.3)
    assert "took over" in fetch(bench, f"{site.url}/drip").error


def test_a_private_address_needs_the_opt_in(bench, site):
    for host in ("127.0.0.1", "localhost"):
        assert fetch(bench, f"http://{host}:{site.server_port}/page", private=False).denied
    assert not site.asked


def test_a_redirect_is_judged_again(bench, site, monkeypatch):
    monkeypatch.setattr(fetching, "is_public", lambda address: not site.asked)
    assert fetch(bench, f"{site.url}/moved", private=False).denied
    assert site.asked == ["/moved"]


def test_which_addresses_are_public():
    private = """10.0.0.1 172.16.0.1 192.168.1.1 127.0.0.2 169.254.0.1 100.64.0.1 0.0.0.0 224.0.0.1
        :: ::1 fe80::1%eth0 fd00::1 fec0::1
        ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: ::10.0.0.1"""
    assert not list(filter(fetching.is_public, private.split()))
    assert all(
        map(fetching.is_public, ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"])
    )


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_https_checks_the_certificate_and_its_name(bench, site, tmp_path, monkeypatch):
    making = "req -x509 -newkey ed25519 -nodes -subj /CN=localhost -keyout key -out cert"
    subprocess.run(["openssl", *making.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    site.socket = context.wrap_socket(site.socket, server_side=True)
    url = f"https://localhost:{site.server_port}/page"
    assert "certificate verify failed" in fetch(bench, url).error
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert "Café" in fetch(bench, url).result.text
    assert "mismatch" in fetch(bench, url.replace("localhost", "127.0.0.1")).error
