"""A data folder in the shape that Cline 3.0.76 writes."""

import json

import apsw

from clined.core.ids import iso
from tests.support.model import MODEL

THEN = 1_750_000_000_000  # 2025-06-15 15:06:40 UTC
METRICS = {"inputTokens": 130, "outputTokens": 25, "cacheReadTokens": 20, "cost": 0.25}


def user(text, mode="act"):
    wrapped = f'<user_input mode="{mode}">{text}</user_input>' if mode else text
    return {"role": "user", "content": [{"type": "text", "text": wrapped}]}


def assistant(*blocks):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    model = {"id": MODEL, "provider": "anthropic"}
    return {"role": "assistant", "content": content, "modelInfo": model, "metrics": METRICS}


def use(call_id, name="run_commands", **input):
    return {"type": "tool_use", "id": call_id, "name": name, "input": input}


def result(call_id, content):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": content}
    return {"role": "user", "content": [block]}


class ClineHome:
    """Until it is closed, its rows are only in the WAL files, as while Cline runs."""

    def __init__(self, data, workspace):
        self.data, self.workspace, self._open = data, str(workspace), {}
        (data / "db").mkdir(parents=True, exist_ok=True)

    def close(self):
        while self._open:
            self._open.popitem()[1].close()

    def insert(self, name, table, **row):
        if name not in self._open:
            self._open[name] = apsw.Connection(str(self.data / "db" / f"{name}.db"))
            self._open[name].pragma("journal_mode", "WAL")
            self._open[name].pragma("synchronous", "OFF")
        db = self._open[name]
        db.execute(f"CREATE TABLE IF NOT EXISTS {table} ({', '.join(row)})")
        for column in row.keys() - {c[1] for c in db.execute(f"PRAGMA table_info({table})")}:
            db.execute(f"ALTER TABLE {table} ADD {column}")
        values = [json.dumps(v) if k.endswith("_json") else v for k, v in row.items()]
        marks = ", ".join("?" * len(row))
        db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", values)

    def session(self, name, *messages, parent=None, metadata=None, listed=True, **columns):
        """Its messages come a second apart, and it ends after a minute. Gives its transcript."""
        path = self.data / "sessions" / (parent or name) / f"{name}.messages.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        messages = messages or (user(f"prompt of {name}"), assistant("An answer."))
        timed = [{"ts": THEN + 1000 * n} | message for n, message in enumerate(messages, 1)]
        path.write_text(json.dumps({"version": 1, "messages": timed}))
        row = {
            "session_id": name,
            "started_at": iso(THEN),
            "ended_at": iso(THEN + 60_000),
            "status": "completed",
            "interactive": 0,
            "provider": "anthropic",
            "model": MODEL,
            "cwd": self.workspace,
            "parent_session_id": parent,
            "messages_path": f"/moved/since/{path.parent.name}/{path.name}",
        } | columns
        if listed:
            self.insert("sessions", "sessions", **row, metadata_json=metadata or {})
        if not parent:
            (path.parent / f"{name}.json").write_text(
                json.dumps(row | {"metadata": metadata or {}})
            )
        return path

    def team(self, lead, members, **tables):
        members = [{"agentId": lead, "role": "lead"}, *members]
        self.insert("teams", "team_members", team_name=lead, members_json=members)
        for table, items in tables.items():
            for item in items:
                self.insert("teams", f"team_{table}", team_name=lead, data_json=item)

    def schedule(self, name, **columns):
        row = {
            "external_id": name,
            "source": "hub-schedule",
            "enabled": 1,
            "removed": 0,
            "title": f"title of {name}",
            "prompt": "Summarise the day",
            "workspace_root": self.workspace,
            "schedule_expr": "0 23 * * MON-FRI",
            "timezone": "Europe/Berlin",
            "provider_id": "anthropic",
            "model_id": MODEL,
            "created_at": iso(THEN),
            "updated_at": iso(THEN),
        }
        self.insert("cron", "cron_specs", **row | columns)
