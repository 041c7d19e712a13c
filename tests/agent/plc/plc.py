"""A stand-in PLC, which does the handshake of docs/guide/reject-gate.md with one write and one read every 10 ms.

usage: plc.py PORT PARTS ADDRESSES

ADDRESSES is JSON: the address of each field of one inspection. Each step of each part is a line of JSON on standard
output. After "wanted", a line on standard input says that the part is under the camera.
"""

import json
import sys
import time
from collections.abc import Callable

from pymodbus.client import ModbusTcpClient

SCAN_S = 0.01
# The line slows down for a node that is not ready, but does not stop.
WAIT_FOR_READY_S = 1
PATIENCE_S = 90


class Plc:
    def __init__(self, port: int, addresses: dict[str, int]) -> None:
        self.client = ModbusTcpClient("127.0.0.1", port=port, timeout=PATIENCE_S, retries=0)
        self.addresses = addresses
        self.registers: list[int] = []
        self.next_scan = time.monotonic()
        self.heartbeat = 0
        self.part = 0
        self.trigger = False
        self.result_ack = False

    def get(self, field: str, word: int = 0) -> int:
        return self.registers[self.addresses[field] - self.addresses["ready"] + word]

    def scan(self) -> None:
        time.sleep(max(0, self.next_scan - time.monotonic()))
        self.next_scan = time.monotonic() + SCAN_S
        self.heartbeat = (self.heartbeat + 1) % 65536
        outputs = [*divmod(self.part, 65536), int(self.trigger), int(self.result_ack), self.heartbeat]
        assert not self.client.write_registers(self.addresses["part"], outputs).isError()
        self.registers = self.client.read_holding_registers(self.addresses["ready"], count=20).registers

        # One scan can show both, and the steps must come in their order.
        if self.trigger and self.get("trigger_ack"):
            self.trigger = False
            say("triggered")
        if self.get("result_valid") and not self.result_ack:
            assert self.get("pass") == (self.get("result") == 1)
            say("result", part=self.get("result_part") * 65536 + self.get("result_part", 1), result=self.get("result"))
        self.result_ack = bool(self.get("result_valid"))
        assert not self.get("overrun")

    def scan_until(self, condition: Callable[[], object], timeout_s: float) -> bool:
        deadline = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline:
                return False
            self.scan()
        return True

    def inspect(self, part: int) -> None:
        self.scan_until(lambda: self.get("ready"), WAIT_FOR_READY_S)
        say("wanted")
        input()
        self.part = part
        self.trigger = True
        assert self.scan_until(lambda: self.result_ack, PATIENCE_S)
        assert self.scan_until(lambda: not self.result_ack and not self.get("trigger_ack"), PATIENCE_S)


def say(step: str, **fields: int) -> None:
    print(json.dumps({"step": step, **fields}), flush=True)


def main() -> None:
    plc = Plc(int(sys.argv[1]), json.loads(sys.argv[3]))
    assert plc.client.connect()
    plc.scan()
    assert plc.scan_until(lambda: plc.get("ready"), PATIENCE_S)
    for part in range(int(sys.argv[2])):
        plc.inspect(part)
    assert not plc.scan_until(lambda: plc.result_ack, 0.3), "there was one result too many"


main()
