"""The device's page, reached from outside through its firewall."""

import contextlib
import json
import uuid
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException

from .device import Json
from .waiting import until

REQUEST_TIMEOUT_S = 60


@dataclass
class Page:
    address: str
    port: int
    password: str
    timeout_s: float

    def request(self, path: str, body: Json | None = None) -> tuple[int, bytes]:
        """The status and the body. The status is 0 if nothing answers."""
        headers = {"Authorization": f"Bearer {self.password}", "Content-Type": "application/json"}
        try:
            with contextlib.closing(HTTPConnection(self.address, self.port, timeout=REQUEST_TIMEOUT_S)) as connection:
                connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
                response = connection.getresponse()
                return response.status, response.read()
        except (OSError, HTTPException):
            return 0, b""

    def fetch(self, path: str, body: Json | None = None) -> bytes:
        """Asks until the page answers, and a command has ended. A command that is sent again runs only once."""

        def answer() -> tuple[int, bytes] | None:
            status, content = self.request(path, body)
            return None if status in (0, 202, 503) else (status, content)

        status, content = until(f"an answer to {path}", answer, self.timeout_s, every=3)
        assert status == 200, f"{path} gave {status}: {content!r}"
        return content

    def json(self, path: str, body: Json | None = None) -> Json:
        document: Json = json.loads(self.fetch(path, body))
        return document

    def command(self, command: str, **fields: object) -> None:
        reply = self.json("/api/command", {"id": str(uuid.uuid4()), "command": command, **fields})
        assert reply["ok"], reply

    def wait_until_serving(self) -> None:
        self.fetch("/healthz")
