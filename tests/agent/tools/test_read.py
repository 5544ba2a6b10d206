import base64
import io
import os
import random
import tracemalloc

import PIL.Image
import pytest

from clined.agent.tools.files import SAMPLE_BYTES


def read(bench, content, name="a.txt", **lines):
    (bench.workspace / name).write_bytes(content)
    return bench.call("read_files", files=[{"path": name, **lines}]).result


@pytest.mark.parametrize(
    ("encoding", "line"),
    [
        *((name, "Grüße → 世界") for name in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        *((name, "plain words, saved by Windows") for name in ("utf-16-le", "utf-16-be")),
        ("cp1252", "José,São Paulo,Zürich"),
        ("cp1252", "café"),
        ("cp1251", "Привет, мир! Это тестовый файл."),
        ("shift_jis", "こんにちは、世界。これはテストです。"),
        ("gbk", "你好世界。这是一个测试文件。"),
        ("utf-8", "GIF89a is how the format begins"),
        ("utf-8", "+AGE- a+b-c ~{ab~}"),
        ("utf-8", "\x1b[31mred\x1b[0m Ã©"),
    ],
)
def test_text_in_common_encodings(bench, encoding, line):
    assert read(bench, f"{line}\r\nend\r\n".encode(encoding)).text == f"1 | {line}\n2 | end"


@pytest.mark.parametrize("lines", [SAMPLE_BYTES - 1, SAMPLE_BYTES + 1])
def test_a_long_plain_start_does_not_hide_later_utf_8(bench, lines):
    assert read(bench, b"\n" * lines + "→".encode(), start_line=lines + 1).text.endswith(" | →")


def test_ranges_and_limits(bench):
    content = b"".join(b"%d\n" % number for number in range(1, 3001))
    assert read(bench, content, start_line=2, end_line=3).text == "2 | 2\n3 | 3"
    assert read(bench, content).text.endswith("Read more with start_line=2001.]")
    assert "ends before" in read(bench, content, start_line=4000).text
    assert read(bench, b"").text == "(empty file)"


def test_a_huge_line_takes_little_memory(bench):
    read(bench, b"warm")
    (bench.workspace / "big").write_bytes(b"x" * 30_000_000 + b"\nnext")
    tracemalloc.start()
    text = bench.call("read_files", files=[{"path": "big"}]).result.text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert text.endswith("[line cut]\n2 | next") and peak < 5_000_000


def test_what_is_not_text_spoils_only_its_own_entry(bench):
    assert "binary file of 4,096 bytes" in read(bench, random.Random(0).randbytes(4096)).error
    os.mkfifo(bench.workspace / "pipe")
    (bench.workspace / "fine").write_text("fine")
    names = ["pipe", ".", "missing", "/dev/zero", "fine"]
    result = bench.call("read_files", files=[{"path": name} for name in names])
    assert [entry["success"] for entry in result.output] == [False] * 4 + [True]


def picture(size, kind):
    noise = random.Random(0).randbytes(size[0] * size[1] * 3)
    PIL.Image.frombytes("RGB", size, noise).save(file := io.BytesIO(), kind)
    return file.getvalue()


def test_a_large_image_is_brought_within_what_providers_take(bench):
    result = read(bench, picture((3000, 800), "bmp"), "a.BMP")
    data = base64.b64decode(result.images[0].data)
    shown = PIL.Image.open(io.BytesIO(data))
    assert "3000x800" in result.text and shown.width == 1568 and len(data) <= 750_000
    assert shown.get_format_mimetype() == result.images[0].media_type


def test_a_broken_image_is_not_sent(bench):
    result = read(bench, picture((50, 50), "png")[:500], "a.png")
    assert result.error and not result.images
