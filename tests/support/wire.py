"""A bare client of the hub protocol, which shares no code with clined's own."""

import itertools
import json
import os

from websockets.sync.client import connect

TERMINAL = ("run.completed", "run.failed", "run.aborted")


class Wire:
    def __init__(self, record, token=None, client_id=None, **registration):
        self.id = client_id or f"wire-{os.urandom(4).hex()}"
        offer = f"cline-hub-auth.{token or record['authToken']}"
        self.socket = connect(
            record["url"],
            subprotocols=[offer],
            max_size=None,
            proxy=None,
            close_timeout=0.1,
            legacy=True,
        )
        self.frames = []  # every envelope, in the order received
        self._numbers = itertools.count()
        self.call("client.register", clientId=self.id, **{"clientType": "test"} | registration)

    @property
    def events(self):
        return [frame for frame in self.frames if "event" in frame]

    def close(self):
        self.socket.close()

    def post(self, command, session=None, **payload):
        request = f"{self.id}-{next(self._numbers)}"
        envelope = {"version": "v1", "command": command, "requestId": request, "clientId": self.id}
        envelope |= {"payload": payload} | ({"sessionId": session} if session else {})
        self.socket.send(json.dumps({"kind": "command", "envelope": envelope}))
        return request

    def reply(self, request):
        return self.until(lambda frame: frame.get("requestId") == request)

    def call(self, command, session=None, **payload):
        reply = self.reply(self.post(command, session, **payload))
        assert reply["ok"], reply
        return reply.get("payload")

    def error(self, command, session=None, **payload):
        """The code with which the command is refused."""
        reply = self.reply(self.post(command, session, **payload))
        assert not reply["ok"], reply
        return reply["error"]["code"]

    def create(self, creation, **more):
        """Create a session and subscribe to it."""
        session = self.call("session.create", **creation | more)["session"]["sessionId"]
        self.subscribe(session)
        return session

    def subscribe(self, session=None, since=None):
        frame = {
            "kind": "stream.subscribe",
            "clientId": self.id,
            "sessionId": session,
            "sinceSequence": since,
        }
        self.socket.send(
            json.dumps({key: value for key, value in frame.items() if value is not None})
        )
        self.call("client.list")

    def expect(self, *names):
        """The first event, past or future, with one of these names."""
        return self.until(lambda frame: frame.get("event") in names)

    def until(self, test):
        for frame in self.frames:
            if test(frame):
                return frame
        while True:
            self.frames.append(frame := json.loads(self.socket.recv(60))["envelope"])
            if test(frame):
                return frame
