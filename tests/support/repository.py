"""Git repositories for tests, made without a configured identity."""

import os
import subprocess


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    environment = {"PATH": os.environ["PATH"], "GIT_OPTIONAL_LOCKS": "0"}
    command = ["git", *identity, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def repository(folder, files):
    write(folder, files)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "add", "--all")
    git(folder, "commit", "-q", "--allow-empty", "-m", "first")


def set_traps(folder, marker):
    """Hooks and an fsmonitor that leave `marker` behind if git ever runs them."""
    for name in ("post-checkout", "post-index-change", "reference-transaction", "pre-commit"):
        write(folder, {f".git/hooks/{name}": f"#!/bin/sh\ntouch {marker}\n"})
        (folder / ".git/hooks" / name).chmod(0o755)
    git(folder, "config", "core.fsmonitor", str(folder / ".git/hooks/post-checkout"))
