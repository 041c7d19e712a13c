"""Serves bundles by byte range, as RAUC's streaming needs."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Downloads(ThreadingHTTPServer):
    def __init__(self, address: str, port: int, host_seen_by_device: str) -> None:
        super().__init__((address, port), RangeHandler)
        self.files: dict[str, Path] = {}
        self._base = f"http://{host_seen_by_device}:{port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def offer(self, file: Path) -> str:
        """Gives the file's URL."""
        self.files[f"/{file.name}"] = file
        return f"{self._base}/{file.name}"


class RangeHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Downloads

    def do_GET(self) -> None:
        file = self.server.files.get(self.path.partition("?")[0])
        wanted = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if file is None or wanted is None:
            self.send_error(404 if file is None else 416)
            return
        first = int(wanted[1])
        with file.open("rb") as opened:
            opened.seek(first)
            body = opened.read(int(wanted[2]) - first + 1)
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{file.stat().st_size}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object, **__: object) -> None:
        """An install makes thousands of requests."""
