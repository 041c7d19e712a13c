"""From a flashed disk to detections."""

from typing import Any

import pytest
from rig.appliance import CONFIGURATION, Appliance
from rig.device import Device
from rig.waiting import until


@pytest.mark.lg_feature("fresh")
def test_with_no_configuration_it_runs_the_self_test_and_waits(unconfigured: Appliance) -> None:
    device = unconfigured.device
    device.attempt("systemctl is-system-running --wait")
    assert device.unit("linewatch-self-test", "ActiveState") == "active"
    assert device.unit("linewatch", "ActiveState") == "inactive"

    device.write(CONFIGURATION, unconfigured.configuration())
    unconfigured.detects()


def test_it_boots_to_detections_with_no_failed_unit(appliance: Appliance, options: dict[str, Any]) -> None:
    device = appliance.device
    assert {"label", "score", "box"} <= appliance.detects()["detections"][0].keys()
    assert appliance.health()["node"] == options["node"]
    assert device.attempt("systemctl is-system-running --wait")[1] == "running", device.run("systemctl --failed")
    until("the gate", lambda: device.unit("linewatch-gate", "SubState") == "exited", device.timeout_s)


def test_the_root_is_read_only_and_the_data_partition_has_grown(device: Device) -> None:
    assert "Read-only" in device.attempt("touch /etc/written")[1]
    blocks, block_bytes = map(int, device.run("stat -f -c '%b %S' /data").split())
    sectors = int(device.run("cat /sys/class/block/$(basename $(readlink /dev/disk/by-partlabel/linewatch_data))/size"))
    assert blocks * block_bytes > 0.8 * sectors * 512


@pytest.mark.lg_feature("jetson")
def test_the_data_partition_reaches_the_end_of_the_disk(device: Device) -> None:
    partition = "/sys/class/block/$(basename $(readlink /dev/disk/by-partlabel/linewatch_data))"
    start, size, disk = map(int, device.run(f"cat {partition}/start {partition}/size {partition}/../size").split())
    assert start + size > 0.98 * disk, "set TEGRA_EXTERNAL_DEVICE_SECTORS to the disk's size"


@pytest.mark.lg_feature("jetson")
def test_rauc_starts_once_nvbootctrl_is_configured(device: Device) -> None:
    device.slot()
    configured = int(device.unit("setup-nv-boot-control", "ExecMainExitTimestampMonotonic"))
    assert 0 < configured <= int(device.unit("rauc", "ExecMainStartTimestampMonotonic"))


def test_the_firewall_drops_what_is_not_configured(device: Device) -> None:
    rules = device.run("nft list chain inet linewatch input")
    assert "policy drop" in rules
    assert "tcp dport 22 accept" in rules


def test_only_root_and_the_appliances_user_reach_the_updater(device: Device) -> None:
    def install_as(user: str) -> str:
        return device.attempt(f"systemd-run -q --collect --pipe --uid={user} linewatch update install /usr/bin/rauc")[1]

    assert "only root and the user linewatch" in install_as("nobody")
    assert "only root may install a file" in install_as("linewatch")
