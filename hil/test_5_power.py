"""Power modes, heat and the watchdog of a real Jetson. Figures go into the JUnit report as properties."""

import json
import statistics
from collections.abc import Callable
from typing import Any

import pytest
from rig.appliance import CLIP, MODEL, Appliance
from rig.device import Device

pytestmark = pytest.mark.lg_feature("jetson")

Record = Callable[[str, object], None]


def test_the_board_is_known_and_every_sensor_reads(appliance: Appliance, record_property: Record) -> None:
    board = appliance.health()["board"]
    record_property("board", json.dumps(board))
    record_property("nvpmodel_conf", appliance.device.run("cat /etc/nvpmodel.conf"))
    assert board["problems"] == []
    for reading in ("module", "part", "jetson_linux", "power_mode", "power_w", "temperature_c", "reset_reason"):
        assert board[reading] is not None, reading


def test_the_power_mode_is_applied_at_boot_although_the_root_is_read_only(device: Device) -> None:
    assert device.unit("nvpmodel", "Result") == "success", device.run("journalctl --no-pager --unit=nvpmodel")
    assert "NV Power Mode" in device.run("nvpmodel -q")
    if "tegra264" in device.run("tr -d '\\0' </proc/device-tree/compatible"):
        # If nvpmodel has rewritten the writable copy, then the image was built with the wrong mask.
        mask = "opt/nvidia/l4t-gpusetup/gpu_pg_mask"
        shipped = device.run(f"cd /tmp && mkdir -p root && mount --bind / root && cat root/{mask} && umount root")
        assert device.run(f"cat /{mask}") == shipped


def test_every_power_mode_is_taken_with_cuda_open_or_said_to_need_a_reboot(
    appliance: Appliance, record_property: Record
) -> None:
    device = appliance.device
    broker = appliance.broker
    before = appliance.health()
    boot = device.boot_id()
    assert before["vision"]["engine"] == "cuda"

    for mode in [*before["board"]["power_modes"], before["board"]["power_mode"]]:
        reply = broker.command("set_power_mode", mode=mode)
        record_property(f"mode {mode}", json.dumps(reply))
        if reply["ok"]:
            assert f"NV Power Mode: {mode}\n" in device.run("nvpmodel -q")
        else:
            assert "reboot" in reply["error"] or "gating mask" in reply["error"]
        appliance.detects()

    after = appliance.health()
    assert after["board"]["problems"] == []
    assert (device.boot_id(), after["vision"]["restarts"]) == (boot, before["vision"]["restarts"])


def test_the_watchdog_resets_a_board_whose_userspace_has_stalled(appliance: Appliance) -> None:
    device = appliance.device
    since = appliance.broker.mark()
    # systemd is held at its next system call while the kernel, which must not feed the watchdog itself, runs on.
    device.reconnect(device.disconnect("strace -o /dev/null -e inject=all:delay_enter=3600s -p 1"))
    assert "watchdog" in appliance.broker.event(since, kind="restarted", what="board")["reason"]
    appliance.assert_nothing_lost()


@pytest.mark.lg_feature("soak")
@pytest.mark.usefixtures("samples")
def test_at_full_load_the_firmware_never_throttles(
    unconfigured: Appliance, options: dict[str, Any], record_property: Record
) -> None:
    cameras = [f'[[camera]]\nname = "c{rank}"\nsource = "{CLIP}"\nfps = 30\npriority = {rank}\n' for rank in range(16)]
    unconfigured.configure("".join(cameras), model=MODEL)
    unconfigured.health()
    samples = unconfigured.broker.during("health", 60 * options.get("soak_minutes", 60))

    hottest = max(health["board"]["temperature_c"] for health in samples)
    record_property("hottest_c", hottest)
    record_property("mean_power_w", statistics.mean(health["board"]["power_w"] for health in samples))
    record_property("mean_fps", statistics.mean(sum(one["fps"] for one in health["cameras"]) for health in samples))
    assert not any(health["board"]["throttled"] for health in samples)
    assert hottest <= samples[-1]["power"]["max_temp_c"] + 2
    assert samples[-1]["vision"]["restarts"] == 0
