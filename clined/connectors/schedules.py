"""The schedules that post to this bot's chats, and the `schedule` command that manages them."""

import re
from datetime import datetime

from clined.connectors.adapter import Adapter, chat_of
from clined.core import cron
from clined.core.errors import ScheduleError
from clined.core.messages import Json
from clined.sdk.client import Client
from clined.sdk.text import one_line

_CREATION = re.compile(r"(@[a-z]+|[\d*]\S*(?:[ \t]+\S+){4})\s+(.+)", re.S)
_ACTIONS = {"delete": "delete", "pause": "disable", "resume": "enable", "trigger": "trigger"}
_USAGE = (
    "write `{0}schedule 0 9 * * MON-FRI what to do`, `{0}schedule list`, or "
    "`{0}schedule trigger|pause|resume|delete ID`"
)


class Schedules:
    def __init__(self, client: Client, adapter: Adapter, bot: str, fields: Json) -> None:
        """`fields` are those that all new schedules have."""
        self._client, self._adapter, self._bot, self._fields = client, adapter, bot, fields

    def target(self, schedule_id: str) -> tuple[str, str] | None:
        """The thread that this bot is to post a schedule's results in, and the schedule's name."""
        try:
            schedule = self._client.call("schedule.get", scheduleId=schedule_id)["schedule"]
        except ScheduleError:
            return None  # it has been deleted
        thread = self._thread_of(schedule)
        return (thread, schedule["name"]) if thread else None

    def _thread_of(self, schedule: Json) -> str | None:
        service = self._adapter.name
        if not isinstance(delivery := schedule["metadata"].get("delivery"), dict):
            return None
        thread = str(delivery.get("threadId")).removeprefix(f"{service}:").rstrip(":")
        bot = str(delivery.get("userName") or self._bot).removeprefix("@")
        named = str(delivery.get("adapter") or service).lower(), bot.lower()
        mine = named == (service, self._bot.lower()) and self._adapter.threads.fullmatch(thread)
        return thread if mine else None

    def command(self, thread: str, words: str, digest: str) -> str:
        """A chat sees only the schedules that post to it. `digest` makes a repeat harmless."""
        if creation := _CREATION.fullmatch(words):
            return self._create(thread, creation[1], creation[2], digest)
        listed = self._client.call("schedule.list", limit=1_000_000)["schedules"]
        here = [s for s in listed if chat_of(self._thread_of(s) or "") == chat_of(thread)]
        match words.lower().split():
            case [] | ["list"]:
                none = f"No schedule posts here: {_USAGE.format(self._adapter.prefix)}."
                return "\n\n".join(map(_described, here)) or none
            case [action, name] if action in _ACTIONS:
                if len(found := [s for s in here if s["scheduleId"].endswith(name)]) != 1:
                    raise ScheduleError(f"{name[:60]!r} is not the id of a schedule of this chat")
                more = {"wait": False, "executionId": f"crun_{digest}"}
                reply = self._client.call(
                    f"schedule.{_ACTIONS[action]}",
                    scheduleId=found[0]["scheduleId"],
                    **(more if action == "trigger" else {}),
                )
                if "schedule" in reply:
                    return _described(reply["schedule"])
                return f"{'Deleted' if action == 'delete' else 'Triggered'}: {found[0]['name']}"
        raise ScheduleError(_USAGE.format(self._adapter.prefix))

    def _create(self, thread: str, pattern: str, prompt: str, digest: str) -> str:
        service = self._adapter.name
        delivery = {"adapter": service, "userName": self._bot, "threadId": f"{service}:{thread}"}
        reply = self._client.call(
            "schedule.create",
            newId=f"sched_{digest}",
            name=one_line(prompt, 60),
            prompt=prompt,
            cronPattern=pattern,
            metadata={"delivery": delivery},
            checkReady=True,
            **self._fields,
        )
        return f"Scheduled: {_described(reply['schedule'])}"


def _described(schedule: Json) -> str:
    state = "enabled" if schedule["enabled"] else "paused"
    if schedule["enabled"] and (due := schedule.get("nextRunAt")):
        local = datetime.fromtimestamp(due / 1000, cron.zone_named(schedule["timezone"]))
        state = f"next on {local:%a %Y-%m-%d %H:%M %Z}"
    return f"{schedule['name']}\n{schedule['scheduleId']}, {state}"
