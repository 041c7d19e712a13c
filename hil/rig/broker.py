"""A Mosquitto of the suite's own, and all that the device has published to it."""

import json
import shutil
import subprocess
import time
import uuid
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion

from .device import Json
from .waiting import until


class Broker:
    """The device's listener can be closed. The suite's own, a Unix socket, is back before the device can be."""

    def __init__(self, folder: Path, address: str, port: int, node: str, timeout_s: float) -> None:
        self._folder = folder
        self._listener = f"listener {port} {address}"
        self._prefix = f"linewatch/{node}/"
        self._timeout_s = timeout_s
        self._messages: list[tuple[str, Json]] = []
        self._process: subprocess.Popen[bytes] | None = None
        self._client = Client(CallbackAPIVersion.VERSION2, "suite", clean_session=False, transport="unix")
        self._client.on_connect = lambda client, *_: client.subscribe(self._prefix + "#", qos=1)
        self._client.on_message = self._note
        self._client.reconnect_delay_set(1, 1)
        self._client.connect_async(str(folder / "socket"))
        self._client.loop_start()
        self.restart(reachable=False)
        self.restart(reachable=True)

    def restart(self, *, reachable: bool) -> None:
        self._stop_server()
        # The suite's session is kept on disk, so it misses nothing that the device sends before it has reconnected.
        settings = ["user root", "allow_anonymous true", "persistence true", f"persistence_location {self._folder}/"]
        settings += [f"listener 0 {self._folder}/socket", self._listener if reachable else ""]
        (self._folder / "mosquitto.conf").write_text("\n".join(settings) + "\n")
        program = shutil.which("mosquitto") or "/usr/sbin/mosquitto"
        self._process = subprocess.Popen([program, "-c", self._folder / "mosquitto.conf"], stderr=subprocess.DEVNULL)
        until("the broker", self._client.is_connected, 60)
        self._client.publish("suite/subscribed", qos=1).wait_for_publish(60)

    def close(self) -> None:
        self._stop_server()
        self._client.loop_stop()

    def mark(self) -> int:
        """The present place in the stream of messages."""
        return len(self._messages)

    def seen(self, topic: str, since: int = 0) -> list[Json]:
        return [payload for name, payload in self._messages[since:] if name == topic]

    def wait(self, topic: str, since: int, wanted: Callable[[Json], Any] = lambda _: True) -> Json:
        def find() -> Json | None:
            return next((payload for payload in self.seen(topic, since) if wanted(payload)), None)

        return until(f"a message on {topic}", find, self._timeout_s, every=0.1)

    def event(self, since: int, **fields: object) -> Json:
        return self.wait("events", since, lambda event: fields.items() <= event.items())

    def command(self, command: str, **fields: object) -> Json:
        """Sends a command and gives its reply."""
        since = self.mark()
        identifier = str(uuid.uuid4())
        expires = (datetime.now(timezone.utc) + timedelta(seconds=self._timeout_s)).isoformat()
        payload = {"id": identifier, "command": command, "expires": expires, **fields}
        self._client.publish(self._prefix + "command", json.dumps(payload), qos=1)
        return self.wait("command/reply", since, lambda reply: reply["id"] == identifier)

    def during(self, topic: str, seconds: float) -> list[Json]:
        """What is published over a measuring period."""
        since = self.mark()
        time.sleep(seconds)
        return self.seen(topic, since)

    def _note(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        # A retained message is an old one, repeated for a new subscription.
        if message.payload.startswith(b"{") and not message.retain:
            self._messages.append((message.topic.removeprefix(self._prefix), json.loads(message.payload)))

    def _stop_server(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()
            until("the broker to go", lambda: not self._client.is_connected(), 60, every=0.05)
