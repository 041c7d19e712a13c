"""Recovery from a frozen agent, a hung kernel and a power cut."""

from rig.appliance import Appliance


def test_a_frozen_agent_is_restarted_by_systemd(appliance: Appliance) -> None:
    device = appliance.device
    broker = appliance.broker
    frozen = device.unit("linewatch", "MainPID")
    boot = device.boot_id()
    since = broker.mark()
    device.run(f"kill -STOP {frozen}")

    assert "froze" in broker.event(since, kind="restarted", what="agent")["reason"]
    appliance.detects()
    assert device.unit("linewatch", "MainPID") != frozen
    assert "Watchdog timeout" in device.run("journalctl --unit=linewatch")
    assert device.boot_id() == boot
    appliance.assert_nothing_lost()


def test_a_kernel_hang_is_reset_by_the_watchdog_and_the_reason_is_published(appliance: Appliance) -> None:
    device = appliance.device
    broker = appliance.broker
    since = broker.mark()
    # With panic=0 the kernel does not reboot itself, so only the hardware can.
    device.reconnect(device.disconnect("echo 0 >/proc/sys/kernel/panic; echo c >/proc/sysrq-trigger"))

    assert "watchdog" in broker.event(since, kind="restarted", what="board")["reason"]
    appliance.assert_nothing_lost()


def test_unsent_events_outlast_a_power_cut(appliance: Appliance) -> None:
    device = appliance.device
    broker = appliance.broker
    boot = device.boot_id()
    broker.restart(reachable=False)
    try:
        since = broker.mark()
        device.run("sleep 20")
        device.cut_power()
    finally:
        broker.restart(reachable=True)

    broker.event(since, kind="zone_entered", boot_id=boot)
    appliance.assert_nothing_lost()
