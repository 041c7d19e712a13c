"""One device, broker and download server for the whole run."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from labgrid import Environment, Target
from rig.appliance import CLIP, MODEL, Appliance
from rig.broker import Broker
from rig.device import Device
from rig.downloads import Downloads


@pytest.fixture(scope="session")
def options(env: Environment) -> dict[str, Any]:
    return dict(env.config.get_targets()["main"]["options"])


@pytest.fixture(scope="session")
def powered(target: Target, options: dict[str, Any]) -> Iterator[Device]:
    device = Device(target, options["patience_s"])
    device.power_on()
    yield device
    device.power_off()


@pytest.fixture
def device(powered: Device, request: pytest.FixtureRequest) -> Iterator[Device]:
    powered.ensure_connected()
    failures = request.session.testsfailed
    yield powered
    if request.session.testsfailed > failures:
        print(powered.console())
        powered.ensure_connected()
        print(powered.attempt("journalctl --no-pager --lines=200 --output=short-monotonic")[1])


@pytest.fixture(scope="session")
def broker(options: dict[str, Any], tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    folder = tmp_path_factory.mktemp("broker")
    broker = Broker(folder, options["listen"], options["mqtt_port"], options["node"], options["patience_s"])
    yield broker
    broker.close()


@pytest.fixture(scope="session")
def downloads(options: dict[str, Any]) -> Iterator[Downloads]:
    with Downloads(options["listen"], options["http_port"], options["host"]) as server:
        yield server
        server.shutdown()


@pytest.fixture
def unconfigured(device: Device, broker: Broker, options: dict[str, Any]) -> Appliance:
    return Appliance(device, broker, f"mqtt://{options['host']}:{options['mqtt_port']}", options["fps"])


@pytest.fixture
def appliance(unconfigured: Appliance) -> Appliance:
    """Detecting parts on the built-in conveyor."""
    unconfigured.configure()
    unconfigured.health()
    return unconfigured


@pytest.fixture(scope="session")
def bundle(env: Environment) -> Callable[[str], Path]:
    """Finds NAME.raucb in the environment's `bundles` folder."""
    return lambda name: Path(env.config.get_path("bundles")) / f"{name}.raucb"


@pytest.fixture
def samples(device: Device, env: Environment) -> None:
    """The environment's `model` and `clip` are on the device."""
    device.run("mkdir -p -m 755 /data/hil")
    device.put(env.config.get_path("model"), MODEL)
    device.put(env.config.get_path("clip"), CLIP)
    device.run(f"chmod 644 {MODEL} {CLIP}")


@pytest.fixture
def idle(device: Device, samples: None) -> Iterator[Device]:
    """Nothing else uses the GPU."""
    device.run("systemctl stop linewatch")
    yield device
    device.run("systemctl start linewatch")
