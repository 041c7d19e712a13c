"""The GPU of a real Jetson. Figures go into the JUnit report as properties."""

import json
import re
from collections.abc import Callable

import pytest
from rig.appliance import CLIP, MODEL, Appliance
from rig.device import LINEWATCH, Device, Json

pytestmark = pytest.mark.lg_feature("jetson")

Record = Callable[[str, object], None]


def overlap(first: list[float], second: list[float]) -> float:
    def area(box: list[float]) -> float:
        return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])

    shared = area([*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:])])
    return shared / (area(first) + area(second) - shared)


def test_the_gpu_finds_what_the_cpu_finds(idle: Device) -> None:
    def detect(engine: str) -> list[list[Json]]:
        command = f"{LINEWATCH} detect --model {MODEL} --device {engine} --frames 0,10,20,30,40,50 {CLIP}"
        return [json.loads(line)["detections"] for line in idle.run(command).splitlines()]

    def has_partner(one: Json, others: list[Json]) -> bool:
        return any(other["label"] == one["label"] and overlap(other["box"], one["box"]) >= 0.9 for other in others)

    pairs = list(zip(detect("cpu"), detect("cuda"), strict=True))
    both_ways = pairs + [(gpu, cpu) for cpu, gpu in pairs]
    matched = [has_partner(one, others) for side, others in both_ways for one in side if one["score"] >= 0.5]
    assert matched, "the clip must show something that the model knows"
    assert sum(matched) >= 0.97 * len(matched)


@pytest.mark.lg_feature("tensorrt")
def test_speed_beside_trtexec(idle: Device, record_property: Record) -> None:
    report = idle.json(f"{LINEWATCH} bench --model {MODEL} --device cuda --batch 1 --json")
    said = idle.run(f"/usr/src/tensorrt/bin/trtexec --onnx={MODEL} --fp16 --useCudaGraph --noDataTransfers")
    median = re.search(r"GPU Compute Time:.*median = ([\d.]+) ms", said)
    assert median, said
    record_property("board", json.dumps(idle.json("linewatch status --json")))
    record_property("bench", json.dumps(report))
    record_property("trtexec_median_ms", float(median[1]))


@pytest.mark.lg_feature("tensorrt")
def test_a_torn_tensorrt_engine_is_built_again(idle: Device) -> None:
    detect = f"{LINEWATCH} detect --model {MODEL} --device tensorrt --frames 0 {CLIP}"
    engines = "$(find /tmp/linewatch -name '*.engine')"
    idle.run(detect)
    idle.run(f"truncate --size=1000 {engines}")
    idle.run(detect)
    assert min(map(int, idle.run(f"stat --format=%s {engines}").split())) > 1000


@pytest.mark.usefixtures("samples")
def test_decoded_frames_stay_on_the_gpu(unconfigured: Appliance) -> None:
    unconfigured.configure(f'[[camera]]\nname = "clip"\nsource = "{CLIP}"\n', model=MODEL)
    health = unconfigured.health()
    [camera] = health["cameras"]
    assert (health["vision"]["engine"], camera["decoder"], camera["memory"]) == ("cuda", "nvv4l2decoder", "gpu"), camera
    unconfigured.broker.wait("camera/clip/detections", unconfigured.broker.mark(), lambda frame: frame["detections"])
