"""An MCP server on stdio that starts quickly and misbehaves as its arguments say."""

import json
import os
import subprocess
import sys
import time

TRAITS = sys.argv[1:]
PAGES = [
    [{"name": name, "inputSchema": {"type": "object"}} for name in names]
    for names in (["pid", "die"], ["hang", "refuse", "grow"], ["a.b/c", "a.b c", "é" * 80])
]
CHOICE = {"anyOf": [{"properties": {"$filter": {"type": "string"}}}]}
PAGES[0].append({"name": "choice", "inputSchema": {"type": "object"} | CHOICE})


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def called(name, arguments):
    if name == "die":
        sys.exit("out of luck")
    if name == "hang":
        return None
    if name == "refuse":
        return {"error": {"code": -32602, "message": "no such thing"}}
    if name == "grow":
        PAGES[0].append({"name": "grown", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    text = str(os.getpid()) if name == "pid" else json.dumps([name, arguments], ensure_ascii=False)
    return {"result": {"content": [{"type": "text", "text": text}]}}


def reply(method, params):
    if method == "initialize":
        about = {"protocolVersion": "2024-11-05", "serverInfo": {"name": "mock", "version": "1"}}
        return {"result": about | {"capabilities": {"tools": {"listChanged": True}}}}
    if method == "tools/list":
        page = int(params.get("cursor") or 0)
        more = page + 1 < len(PAGES) or "endless" in TRAITS
        cursor = {"nextCursor": str(page + 1)} if more else {}
        return {"result": {"tools": PAGES[page % len(PAGES)]} | cursor}
    if method == "tools/call":
        return called(params["name"], params.get("arguments"))
    sys.exit(f"unknown request {method}")  # as old servers do


if "exit" in TRAITS:
    sys.exit(f"cannot log in with {os.environ.get('API_TOKEN')}")
if "orphan" in TRAITS:
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    child = subprocess.Popen(["sleep", "600"], start_new_session=True, **quiet)
    with open("pids", "a") as pids:
        print(os.getpid(), child.pid, file=pids)
while "gated" in TRAITS and not os.path.exists("gate"):
    time.sleep(0.02)
if "opener" in TRAITS:
    open("gate", "w").close()
print("a banner that is not JSON", flush=True)
for line in sys.stdin:
    request = json.loads(line)
    wanted = "id" in request and "mute" not in TRAITS
    if wanted and (answer := reply(request["method"], request.get("params") or {})):
        send(id=request["id"], **answer)
