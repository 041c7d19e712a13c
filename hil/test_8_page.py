"""A device that has only a site file is commissioned from its page. The tests build on each other."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest
from labgrid import Target
from rig.appliance import CONFIGURATION
from rig.device import Device, Json
from rig.downloads import Downloads
from rig.page import Page
from rig.waiting import until

SITE = "/etc/linewatch/site.toml"
SAVED = "/data/hil-saved"
PORT = 8080
# Part of every password, so that it can be searched for.
SECRET = "hunter2"
FIRST = f"{SECRET}, the first"
SECOND = f"{SECRET}, the second"
VIEWER = f"{SECRET}, to look"
ENDINGS = ("committed", "rolled_back", "refused", "failed")

# The state folder itself is a mount point, and stays.
STOP_AND_FORGET = f"systemctl stop linewatch && rm -rf {CONFIGURATION} /data/state/* /data/state/.[!.]*"


def give_password(device: Device, password: str) -> None:
    client = device.run("echo $SSH_CONNECTION").split()[0]
    table = f'[http]\npassword = "{password}"\nviewer.password = "{VIEWER}"\nfrom = ["{client}"]\n'
    device.write(SITE, device.run(f"cat {SAVED}/site.toml") + "\n" + table)


def provision_again(device: Device) -> None:
    device.run("systemctl restart linewatch-provision")


@pytest.fixture(scope="module")
def page(powered: Device, target: Target, options: dict[str, Any]) -> Iterator[Page]:
    """The device has booted with a password in its site file, and with no configuration and no state."""
    device = powered
    device.ensure_connected()
    device.run(f"systemctl stop linewatch && mkdir -m 700 {SAVED} && cp -a {SITE} /data/state {SAVED}")
    device.attempt(f"cp -a {CONFIGURATION} {SAVED}")
    try:
        device.run(STOP_AND_FORGET)
        give_password(device, FIRST)
        device.reconnect(device.disconnect("systemctl reboot"))
        address = target.get_resource("NetworkService").address
        yield Page(address, options.get("page_port", PORT), FIRST, device.timeout_s)
    finally:
        device.ensure_connected()
        device.run(STOP_AND_FORGET)
        device.run(f"cp -a {SAVED}/state/. /data/state && cp -a {SAVED}/*.toml /etc/linewatch && rm -r {SAVED}")
        provision_again(device)
        device.run("systemctl start linewatch")


def test_it_serves_the_page_with_no_camera(page: Page, device: Device) -> None:
    page.wait_until_serving()
    state = page.json("/api/state")
    assert (state["role"], state["cameras"]) == ("editor", [])
    assert replace(page, password=VIEWER).json("/api/state")["role"] == "viewer"
    assert replace(page, password="a wrong one").request("/api/state")[0] == 401

    client = device.run("echo $SSH_CONNECTION").split()[0]
    rules = [rule for rule in device.run("nft list chain inet linewatch input").splitlines() if f"dport {PORT}" in rule]
    assert len(rules) == 1 and f"saddr {client} " in rules[0], rules
    modes = device.run("stat -c '%a %U %G' /etc/linewatch/*.generated " + CONFIGURATION).splitlines()
    assert modes == ["640 root linewatch"] * 3
    assert device.run("stat -c '%a %U %G' /etc/linewatch") == "750 root linewatch"


def test_an_update_is_judged_with_no_camera(
    page: Page, device: Device, downloads: Downloads, bundle: Callable[[str], Path]
) -> None:
    # The gate of this boot must have marked its slot good first.
    until("the gate", lambda: device.unit("linewatch-gate", "SubState") == "exited", device.timeout_s, every=3)
    page.wait_until_serving()
    before = page.json("/api/state")["update"]
    old_slot = device.slot()
    device.disconnect()
    page.command("update", url=downloads.offer(bundle("good")))

    def ending() -> Json | None:
        latest: Json | None = page.json("/api/state")["update"]
        return latest if latest and latest != before and latest["stage"] in ENDINGS else None

    last = until("the update to end", ending, 3 * device.timeout_s, every=10)
    device.ensure_connected()
    if last["stage"] == "refused" and "older" in last["reason"]:
        pytest.skip("an earlier test has installed a later release")
    assert last["stage"] == "committed", last
    assert device.slot() != old_slot


def test_the_first_camera_outlasts_a_power_cut_and_a_new_password(
    page: Page, device: Device, options: dict[str, Any]
) -> None:
    page.wait_until_serving()
    camera = f'[[camera]]\nname = "belt"\nadd = true\nsource = "builtin:conveyor"\nfps = {options["fps"]}\n'
    page.command("patch_config", patch=camera, timeout_s=min(device.timeout_s, 3600))

    give_password(device, SECOND)
    device.cut_power()
    renewed = replace(page, password=SECOND)
    renewed.wait_until_serving()

    def counts() -> bool:
        return any(it["name"] == "belt" and it["frames"] for it in renewed.json("/api/state")["health"]["cameras"])

    until("the camera's frames", counts, device.timeout_s, every=3)
    assert page.request("/api/state")[0] == 401

    assert SECRET.encode() not in renewed.fetch("/api/support.tar")
    for command in ("journalctl --no-pager", "cat /data/identity/*.toml", f"cat {CONFIGURATION}"):
        assert SECRET not in device.run(command), command


def test_a_mistake_is_named_and_takes_nothing_away(page: Page, device: Device) -> None:
    give_password(device, SECOND)
    provision_again(device)
    give_password(device, SECRET)
    provision_again(device)

    def said() -> str:
        return device.run("journalctl --no-pager --identifier=linewatch-watchdog")

    until("the mistake to be named", lambda: "at least 8 characters" in said(), device.timeout_s, every=3)
    assert SECRET not in said()
    device.run("systemctl restart linewatch")
    assert replace(page, password=SECOND).json("/api/state")["role"] == "editor"
