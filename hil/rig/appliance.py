"""The device with the suite's configuration on it, seen through its broker."""

from dataclasses import dataclass

from .broker import Broker
from .device import Device, Json

CONFIGURATION = "/etc/linewatch/linewatch.toml"
MODEL = "/data/hil/model.onnx"
CLIP = "/data/hil/clip.mp4"

BELT = """
[[camera]]
name = "belt"
source = "builtin:conveyor"
fps = {fps}

[[camera.zone]]
name = "table"
points = [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]]
"""

COMMON = """
[model]
path = "{model}"

[mqtt]
url = "{url}"
commands = ["update", "update_rollback", "set_power_mode"]

[health]
interval_s = 2
"""


@dataclass
class Appliance:
    device: Device
    broker: Broker
    url: str
    fps: float

    def configuration(self, cameras: str | None = None, model: str = "builtin:conveyor") -> str:
        return COMMON.format(model=model, url=self.url) + (cameras or BELT.format(fps=self.fps))

    def configure(self, cameras: str | None = None, model: str = "builtin:conveyor") -> None:
        """Restarts the service, unless it already has this configuration."""
        text = self.configuration(cameras, model)
        if self.device.attempt(f"cat {CONFIGURATION}")[1].strip() != text.strip():
            self.device.write(CONFIGURATION, text)
            self.device.run("systemctl restart linewatch")

    def health(self) -> Json:
        """The next health in which every camera's frames reach the model."""

        def is_working(health: Json) -> bool:
            return all(camera["state"] == "streaming" and camera["frames"] for camera in health["cameras"])

        return self.broker.wait("health", self.broker.mark(), is_working)

    def detects(self) -> Json:
        return self.broker.wait("camera/belt/detections", self.broker.mark(), lambda frame: frame["detections"])

    def assert_nothing_lost(self) -> None:
        """The configuration is intact, no event is missing, and the counter equals the events that raised it."""
        assert self.device.run(f"cat {CONFIGURATION}").strip() == self.configuration().strip()
        since = self.broker.mark()
        self.broker.wait("health", since, lambda health: health["outbox"]["depth"] == 0)
        latest = self.broker.event(since, kind="zone_entered")["seq"]

        events = {event["seq"]: event for event in self.broker.seen("events")}
        assert len({event["epoch"] for event in events.values()}) == 1
        assert not set(range(min(events), latest)) - set(events)

        def agrees(counts: Json) -> bool:
            entries = {event["seq"] for event in self.broker.seen("events") if event["kind"] == "zone_entered"}
            return entered(counts) == len(entries)

        if min(events) == 1:
            self.broker.wait("camera/belt/counts", since, agrees)
        totals = [entered(counts) for counts in self.broker.seen("camera/belt/counts")]
        assert totals == sorted(totals)


def entered(counts: Json) -> int:
    return int(counts["zones"]["table"]["entered"])
