"""The Modbus port and real lines of the kernel's GPIO character device, from inside the service's sandbox."""

from collections.abc import Iterator
from typing import Any

import pytest
from labgrid import Target
from rig.appliance import BELT, CONFIGURATION, Appliance
from rig.device import Device
from rig.waiting import until

# The chip of QEMU's `virt` board, whose lines have no names. QEMU's power button is wired to its line 3.
PL061 = "9030000.pl061"
PL061_DATA = 0x090303FC
PL061_DIRECTION = 0x09030400

WIRE_PATIENCE_S = 180

NO_RESTART = "/run/systemd/system/linewatch.service.d/no-restart.conf"

INSPECTION = """
[[camera.inspection]]
name = "eye"
trigger = {{ gpio = "{line}" }}
expect = {{ nut = 50 }}
deadline_ms = 30000
"""

# Off while the service works, since the alarm that it follows is never raised, and otherwise on.
HORN = """
[[output]]
name = "horn"
gpio = "{line}"
when = "alarm"
of = "certificate"
safe = "on"
"""


def wire(appliance: Appliance, tables: str) -> None:
    device = appliance.device
    device.write(CONFIGURATION, appliance.configuration(BELT.format(fps=appliance.fps) + tables))
    device.run("systemctl restart linewatch-provision && systemctl restart linewatch")
    alarms = appliance.health()["alarms"]
    assert not {"io", "modbus", "configuration"} & alarms.keys(), alarms


def crash(device: Device) -> None:
    device.run("kill -KILL " + device.unit("linewatch", "MainPID"))
    until("the service to end", lambda: device.unit("linewatch", "ActiveState") == "failed", device.timeout_s)


@pytest.fixture
def wired(unconfigured: Appliance) -> Iterator[Appliance]:
    """A service that stays down after a crash, so that no new start can be what sets a safe level."""
    device = unconfigured.device
    device.run(f"mkdir -p $(dirname {NO_RESTART}) && printf '[Service]\\nRestart=no\\n' >{NO_RESTART}")
    device.run("systemctl daemon-reload")
    yield unconfigured
    device.run(f"rm {NO_RESTART} && systemctl daemon-reload")
    wire(unconfigured, "")


def test_port_502_is_opened_only_while_it_is_configured(wired: Appliance) -> None:
    device = wired.device
    assert "dport 502" not in device.run("nft list chain inet linewatch input")
    client, _, address, _ = device.run("echo $SSH_CONNECTION").split()
    wire(wired, f'[modbus]\nlisten = "{address}:502"\nclients = ["{client}"]\n')
    assert f"ip saddr {client} tcp dport 502 accept" in device.run("nft list chain inet linewatch input")
    assert f":{502:04X} 00000000:0000 0A" in device.run("cat /proc/net/tcp"), "nothing listens"


@pytest.mark.lg_feature("pl061")
def test_an_edge_triggers_an_inspection_whose_result_drives_a_line(wired: Appliance, target: Target) -> None:
    device = wired.device
    qemu = target.get_driver("QEMUDriver")

    def register(address: int) -> int:
        return int(qemu.monitor_command("human-monitor-command", {"command-line": f"xp /1wx {address}"}).split()[1], 16)

    def is_driven(line: int, level: int) -> bool:
        return (register(PL061_DIRECTION) >> line) & 1 == 1 and (register(PL061_DATA) >> line) & 1 == level

    def wait_for(line: int, level: int) -> None:
        until(f"line {line} to be driven to {level}", lambda: is_driven(line, level), WIRE_PATIENCE_S, every=0.2)

    assert device.run("stat -c %G /dev/gpiochip0") == "root"
    gate = f'[[output]]\nname = "gate"\ngpio = "{PL061}:1"\nwhen = "reject"\nof = "belt/eye"\npulse_ms = 10000\n'
    wire(wired, INSPECTION.format(line=f"{PL061}:3") + HORN.format(line="gpiochip0:0") + gate)
    wait_for(0, 0)
    wait_for(1, 0)

    since = wired.broker.mark()

    def press_unless_the_gate_is_open() -> bool:
        """The button holds its line for 100 ms, which an emulated kernel on a busy host can miss."""
        if is_driven(1, 1):
            return True
        qemu.monitor_command("system_powerdown")
        return False

    until("a pulse", press_unless_the_gate_is_open, WIRE_PATIENCE_S, every=3)
    assert wired.broker.event(since, kind="inspection", part="1")["result"] != "pass"
    wait_for(1, 0)

    device.run("systemctl stop linewatch")
    wait_for(0, 1)
    device.run("systemctl start linewatch")
    wait_for(0, 0)
    crash(device)
    wait_for(0, 1)


@pytest.mark.lg_feature(["jetson", "gpio-loop"])
def test_a_pin_of_the_header_moves_and_keeps_its_safe_level(wired: Appliance, options: dict[str, Any]) -> None:
    """A wire joins the pins of the options `gpio_output` and `gpio_input`, and 10 kΩ pull them to ground."""
    output = options["gpio_output"]
    line = options["gpio_input"]
    pulses = f'[[output]]\nname = "count"\ngpio = "{output}"\nwhen = "crossing"\nof = "belt/table"\npulse_ms = 20\n'
    wire(wired, INSPECTION.format(line=line) + pulses)
    kinds = [event["kind"] for event in wired.broker.during("events", 20)]
    assert kinds.count("zone_entered") > 20
    assert abs(kinds.count("inspection") - kinds.count("zone_entered")) <= 2, "is the pin multiplexer set?"

    # The line is held against the resistor by nobody but the chip, once its last user has gone.
    sensed = f'[[input]]\nname = "sense"\ngpio = "{line}"\nactive_low = true\nline_running = true\n'
    wire(wired, HORN.format(line=output) + sensed)
    wired.broker.wait("health", wired.broker.mark(), lambda health: not health["cameras"][0]["planned_stop"])
    crash(wired.device)
    wire(wired, sensed)
    assert wired.health()["cameras"][0]["planned_stop"], "this pin lets go when it is released: it needs a resistor"
