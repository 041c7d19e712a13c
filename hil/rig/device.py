"""A device with a power switch and SSH, whichever labgrid drivers provide them."""

import base64
import contextlib
import json
import shlex
import socket
from typing import Any

import pexpect
from labgrid import Target
from labgrid.driver import SerialDriver

from .waiting import until

Json = dict[str, Any]

# Root's home, where compiled kernels would go, is read-only.
LINEWATCH = "XDG_CACHE_HOME=/tmp linewatch"


class Device:
    def __init__(self, target: Target, timeout_s: float) -> None:
        self.timeout_s = timeout_s
        self._target = target
        self._power = target.get_driver("PowerProtocol")
        self._ssh = target.get_driver("SSHDriver", activate=False)

    def console(self) -> str:
        """What a board's serial port has received since the last call. The virtual device writes console.log."""
        chunks: list[bytes] = []
        for driver in self._target.drivers:
            if isinstance(driver, SerialDriver):
                with contextlib.suppress(pexpect.TIMEOUT):
                    while len(chunks) < 1000:
                        chunks.append(driver.read(timeout=0.2))
        return b"".join(chunks).decode(errors="replace")

    def power_on(self) -> None:
        for driver in self._target.drivers:
            if isinstance(driver, SerialDriver):
                self._target.activate(driver)
        self._power.on()
        self._connect()

    def power_off(self) -> None:
        self._target.deactivate(self._ssh)
        self._power.off()

    def cut_power(self) -> None:
        """Cuts the power without warning, and boots again."""
        self._target.deactivate(self._ssh)
        self._power.cycle()
        self._connect()

    def attempt(self, command: str) -> tuple[int, str]:
        """The exit status, and the output with any errors after it."""
        output, errors, status = self._ssh.run(command, timeout=self.timeout_s)
        return status, "\n".join(output + errors if status else output)

    def run(self, command: str) -> str:
        status, said = self.attempt(command)
        assert status == 0, f"{command} ended with {status}: {said}"
        return said

    def json(self, command: str) -> Json:
        document: Json = json.loads(self.run(command))
        return document

    def write(self, path: str, text: str) -> None:
        encoded = base64.b64encode(text.encode()).decode()
        self.run(f"echo {encoded} | base64 -d >{path}.new && sync && mv {path}.new {path} && sync")

    def put(self, source: str, destination: str) -> None:
        self._ssh.put(source, destination)

    def boot_id(self) -> str:
        return self.run("cat /proc/sys/kernel/random/boot_id")

    def slot(self) -> str:
        return str(self.json("rauc status --output-format=json")["booted"])

    def version(self) -> str:
        return self.run(". /etc/os-release; echo $VERSION_ID")

    def unit(self, name: str, key: str) -> str:
        return self.run(f"systemctl show --value --property={key} {name}")

    def disconnect(self, command: str | None = None) -> str:
        """Closes SSH ahead of a reboot, which the command may cause. Gives the id of the boot that is ending."""
        boot = self.boot_id()
        if command:
            self.run(f"systemd-run --on-active=3 --timer-property=AccuracySec=1 sh -c {shlex.quote(command)}")
        self._target.deactivate(self._ssh)
        return boot

    def reconnect(self, after_boot: str) -> None:
        """Connects to a later boot."""

        def has_rebooted() -> bool:
            self._connect()
            status, boot = self.attempt("cat /proc/sys/kernel/random/boot_id")
            if status == 0 and boot != after_boot:
                return True
            self._target.deactivate(self._ssh)
            return False

        until("a reboot", has_rebooted, self.timeout_s, every=10)

    def ensure_connected(self) -> None:
        """For the start of a test, since the one before may have failed in the middle of a reboot."""
        self._target.deactivate(self._ssh)
        self._connect()

    def _connect(self) -> None:
        service = self._target.get_resource("NetworkService")

        def connected() -> bool:
            try:
                with socket.create_connection((service.address, service.port), timeout=10) as connection:
                    if not connection.recv(4):
                        return False
                self._target.activate(self._ssh)
            except Exception:  # noqa: BLE001 - labgrid raises a bare Exception when SSH does not answer
                return False
            return True

        until("SSH", connected, self.timeout_s, every=2)
