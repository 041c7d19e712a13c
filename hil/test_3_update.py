"""A/B updates, streamed from the suite's own server."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pytest
from rig.appliance import Appliance
from rig.device import Json
from rig.downloads import Downloads

ENDINGS = ("committed", "rolled_back", "refused", "failed")


class Update:
    """One update, asked for over MQTT and followed through its events."""

    def __init__(self, appliance: Appliance, url: str | None) -> None:
        self.appliance = appliance
        self.device = appliance.device
        self.broker = appliance.broker
        self.old_slot = self.device.slot()
        self.old_version = self.device.version()
        self.since = self.broker.mark()
        self.boot = self.device.disconnect()
        reply = self.broker.command("update", url=url) if url else self.broker.command("update_rollback")
        assert reply["ok"], reply

    def reach(self, wanted: Callable[[Json], bool]) -> Json:
        """The first update event that is wanted, or that ends the update."""
        return self.broker.wait(
            "events",
            self.since,
            lambda event: event["kind"] == "update" and (wanted(event) or event["stage"] in ENDINGS),
        )

    def end(self, stage: str, *, in_old_slot: bool) -> Json:
        last = self.reach(lambda _: False)
        self.device.ensure_connected()
        assert last["stage"] == stage, last
        assert (self.device.slot() == self.old_slot) == in_old_slot
        self.appliance.detects()
        self.appliance.assert_nothing_lost()
        return last

    def stages(self) -> list[str]:
        events = self.broker.seen("events", self.since)
        return list(dict.fromkeys(event["stage"] for event in events if event["kind"] == "update"))


@pytest.fixture
def offer(downloads: Downloads, bundle: Callable[[str], Path]) -> Callable[[str], str]:
    return lambda name: downloads.offer(bundle(name))


def test_a_good_update_commits(appliance: Appliance, offer: Callable[[str], str]) -> None:
    update = Update(appliance, offer("good") + "?token=secret")
    assert update.end("committed", in_old_slot=False)["version"] == appliance.device.version()
    assert update.stages() == ["installing", "installed", "trial", "committed"]
    assert "secret" not in str(appliance.broker.seen("events", update.since))


def test_a_rollback_on_request_returns_to_the_previous_slot(appliance: Appliance) -> None:
    assert "operator" in Update(appliance, None).end("rolled_back", in_old_slot=False)["reason"]


@pytest.mark.lg_feature("blind-bundle")
def test_an_update_that_boots_but_detects_nothing_rolls_back(appliance: Appliance, offer: Callable[[str], str]) -> None:
    update = Update(appliance, offer("blind"))
    assert "self-test" in update.end("rolled_back", in_old_slot=True)["reason"]
    assert appliance.device.version() == update.old_version


def test_a_power_cut_during_the_install_leaves_the_old_slot(appliance: Appliance, offer: Callable[[str], str]) -> None:
    update = Update(appliance, offer("good"))
    assert update.reach(lambda event: (event["percent"] or 0) >= 50)["stage"] == "installing"
    appliance.device.cut_power()
    assert "interrupted" in update.end("failed", in_old_slot=True)["reason"]


def test_a_power_cut_during_the_trial_only_repeats_it(appliance: Appliance, offer: Callable[[str], str]) -> None:
    update = Update(appliance, offer("good"))
    assert update.reach(lambda event: event["stage"] == "trial")["stage"] == "trial"
    appliance.device.cut_power()
    update.end("committed", in_old_slot=False)
    events = appliance.broker.seen("events", update.since)
    assert len({event["step"] for event in events if event.get("stage") == "trial"}) == 2


@pytest.mark.parametrize(("damage", "stage"), [("cut short", "refused"), ("corrupt", "failed")])
def test_a_damaged_bundle_leaves_the_running_slot(
    appliance: Appliance, downloads: Downloads, bundle: Callable[[str], Path], tmp_path: Path, damage: str, stage: str
) -> None:
    damaged = Path(shutil.copy(bundle("good"), tmp_path / "damaged.raucb"))
    with damaged.open("r+b") as file:
        file.seek(damaged.stat().st_size // 10)
        if damage == "corrupt":
            file.write(b"corrupt")
        else:
            file.truncate()
    update = Update(appliance, downloads.offer(damaged))
    assert damage in update.end(stage, in_old_slot=True)["reason"]
    assert appliance.device.boot_id() == update.boot
    damaged.unlink()


@pytest.mark.lg_feature(["jetson", "capsule-bundle"])
def test_new_firmware_arrives_by_capsule(appliance: Appliance, offer: Callable[[str], str]) -> None:
    def firmware() -> dict[str, str]:
        lines = appliance.device.run("nvbootctrl dump-slots-info").splitlines()
        return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}

    before = firmware()
    Update(appliance, offer("capsule")).end("committed", in_old_slot=False)
    assert firmware()["Capsule update status"] == "1"
    assert firmware()["Current version"] != before["Current version"]


@pytest.mark.lg_feature(["jetson", "firmware-bundle"])
def test_firmware_of_the_same_release_is_written_when_the_bundle_asks(
    appliance: Appliance, offer: Callable[[str], str]
) -> None:
    Update(appliance, offer("firmware")).end("committed", in_old_slot=False)
    assert "Capsule update status: 1" in appliance.device.run("nvbootctrl dump-slots-info")


@pytest.mark.lg_feature(["jetson", "panic-bundle"])
def test_the_firmware_leaves_a_slot_that_panics(appliance: Appliance, offer: Callable[[str], str]) -> None:
    assert "did not boot" in Update(appliance, offer("panic")).end("rolled_back", in_old_slot=True)["reason"]
