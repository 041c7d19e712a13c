"""The image's drivers and plugins, and a real Jetson's cameras and converter."""

import json
import subprocess
from pathlib import Path
from typing import Any

import pytest
from rig.appliance import CLIP, MODEL, Appliance
from rig.device import LINEWATCH, Device

pytestmark = pytest.mark.lg_feature("jetson")


def in_gpu_memory(pattern: str, caps: str) -> str:
    """A source of one test picture that arrives as a decoder's or Argus's frames do."""
    front = f"videotestsrc num-buffers=1 {pattern} ! video/x-raw,width=1280,height=720,{caps}"
    return f"gst:{front} ! nvvidconv ! video/x-raw(memory:NVMM),{caps}"


def colour_seen(device: Device, source: str, engine: str) -> list[int]:
    """The red, green and blue of a plain picture, as the engine was given it."""
    options = f"--model builtin:conveyor --device {engine} --score 1 --frames 0 --annotate /tmp/seen.png"
    device.run(f"rm -f /tmp/seen.png && {LINEWATCH} detect {options} '{source}'")
    decode = "filesrc location=/tmp/seen.png ! pngdec ! videoconvert ! video/x-raw,format=RGB"
    device.run(f"XDG_CACHE_HOME=/tmp gst-launch-1.0 -q {decode} ! filesink location=/tmp/seen.rgb")
    return [int(value) for value in device.run("tail -c 3 /tmp/seen.rgb | od -An -tu1").split()]


def green_video(device: Device, folder: Path, options: str) -> str:
    """Encodes a second of 720x576 on this machine, since the image has few encoders, and puts it on the device."""
    source = "-f lavfi -i color=0x20c040:size=720x576:duration=1"
    subprocess.run(["ffmpeg", "-v", "error", *source.split(), *options.split(), folder / "green.mkv"], check=True)
    device.put(str(folder / "green.mkv"), "/tmp/green.mkv")
    return "/tmp/green.mkv"


def test_the_image_has_every_plugin_library_and_driver_that_is_expected(device: Device) -> None:
    findings = json.loads(device.run(f"{LINEWATCH} doctor --json --config /absent || true"))
    verdicts = {finding["check"]: finding["verdict"] for finding in findings}
    assert [verdicts[check] for check in ("GPU", "plugins", "drivers")] == ["ok"] * 3, findings
    device.run("modprobe uvcvideo")


@pytest.mark.parametrize("engine", ["cuda", "cpu"])
def test_high_definition_colours_are_right_on_the_gpu_and_when_copied(idle: Device, engine: str) -> None:
    # BT.601 in place of BT.709 would move this green by about 20.
    source = in_gpu_memory("pattern=solid-color foreground-color=0xff20c040", "format=NV12,colorimetry=bt709")
    assert colour_seen(idle, source, engine) == pytest.approx([0x20, 0xC0, 0x40], abs=6)


def test_a_monochrome_source_in_gpu_memory_is_read(idle: Device) -> None:
    source = in_gpu_memory("pattern=solid-color foreground-color=0xff808080", "format=GRAY8")
    assert colour_seen(idle, source, "cuda") == pytest.approx([0x80] * 3, abs=6)


@pytest.mark.parametrize("codec", ["mpeg2video", "mpeg4", "libvpx", "libvpx-vp9", "mjpeg"])
def test_an_older_codec_gives_the_right_colours_by_some_route(idle: Device, tmp_path: Path, codec: str) -> None:
    video = green_video(idle, tmp_path, f"-c:v {codec}")
    assert colour_seen(idle, video, "cuda") == pytest.approx([0x20, 0xC0, 0x40], abs=6)


def test_pixels_that_are_not_square_are_stretched_after_the_hardware_decoder(idle: Device, tmp_path: Path) -> None:
    video = green_video(idle, tmp_path, "-c:v libx264 -aspect 16:9")
    frame = idle.json(f"{LINEWATCH} detect --model builtin:conveyor --device cuda --frames 0 {video}")
    assert (frame["width"], frame["height"]) == (1024, 576)
    assert colour_seen(idle, video, "cuda") == pytest.approx([0x20, 0xC0, 0x40], abs=6)


def test_a_buffer_that_is_used_again_never_shows_its_earlier_frame(idle: Device) -> None:
    def detect(frames: range) -> dict[int, Any]:
        listed = ",".join(map(str, frames))
        lines = idle.run(f"{LINEWATCH} detect --model {MODEL} --device cuda --frames {listed} {CLIP}").splitlines()
        return {frame["frame"]: frame["detections"] for frame in map(json.loads, lines)}

    # The GPU has read nothing before a frame that is analysed alone, so its caches cannot hold an earlier one.
    in_a_row = detect(range(51))
    alone = {number: detect(range(number, number + 1))[number] for number in range(10, 51, 10)}
    assert len({json.dumps(detections) for detections in alone.values()}) > 1, "the clip must show movement"
    assert alone == {number: in_a_row[number] for number in alone}


def test_mapping_frames_prints_no_error_for_each_buffer(idle: Device) -> None:
    said = idle.run(f"{LINEWATCH} detect --model {MODEL} --device cuda --frames 50 {CLIP} 2>&1")
    assert "stay on the GPU" in said
    assert said.count("MapCudaBuffer") <= 1, said


def test_a_file_loops_through_the_hardware_decoder(idle: Device, unconfigured: Appliance) -> None:
    length = int(idle.run(f"{LINEWATCH} detect --model builtin:conveyor --device cuda {CLIP} | wc -l"))
    unconfigured.configure(f'[[camera]]\nname = "clip"\nsource = "{CLIP}"\nunpaced = true\n', model=MODEL)
    idle.run("systemctl start linewatch")
    broker = unconfigured.broker
    health = broker.wait("health", broker.mark(), lambda health: health["cameras"][0]["frames"] > 3 * length)
    [camera] = health["cameras"]
    assert (camera["decoder"], camera["reconnects"]) == ("nvv4l2decoder", 0), camera


@pytest.mark.lg_feature("usb")
def test_a_usb_camera_streams(unconfigured: Appliance, options: dict[str, Any]) -> None:
    unconfigured.configure(f'[[camera]]\nname = "usb"\nsource = "{options.get("usb_device", "/dev/video0")}"\n')
    assert unconfigured.health()["cameras"][0]["reconnects"] == 0


@pytest.mark.lg_feature("gige")
def test_a_gige_camera_streams(unconfigured: Appliance) -> None:
    unconfigured.configure('[[camera]]\nname = "gige"\nsource = "gige://"\n')
    assert unconfigured.health()["cameras"][0]["reconnects"] == 0


@pytest.mark.lg_feature("csi")
def test_a_csi_mode_slower_than_30_fps_streams_at_its_capture_rate(
    unconfigured: Appliance, options: dict[str, Any]
) -> None:
    width, height, rate = options.get("csi_slow_mode", [3280, 2464, 21])
    source = f'source = "csi://{options.get("csi_sensor", 0)}"'
    unconfigured.configure(
        f'[[camera]]\nname = "csi"\n{source}\nresolution = [{width}, {height}]\ncapture_fps = {rate}\n'
    )
    unconfigured.health()
    [camera] = unconfigured.broker.during("health", 10)[-1]["cameras"]
    assert (camera["width"], camera["height"]) == (width, height)
    assert camera["source_fps"] == pytest.approx(rate, rel=0.1)
    unconfigured.device.run("test -w /var/nvidia/nvcam/settings")


@pytest.mark.lg_feature("csi")
@pytest.mark.parametrize("killed", ["the worker", "the Argus daemon"])
def test_a_csi_camera_streams_again_after_a_kill(unconfigured: Appliance, options: dict[str, Any], killed: str) -> None:
    device = unconfigured.device
    broker = unconfigured.broker
    unconfigured.configure(f'[[camera]]\nname = "csi"\nsource = "csi://{options.get("csi_sensor", 0)}"\n')
    assert unconfigured.health()["cameras"][0]["memory"] == "gpu"

    boot = device.boot_id()
    since = broker.mark()
    if killed == "the worker":
        device.run(f"kill -KILL $(cat /proc/{device.unit('linewatch', 'MainPID')}/task/*/children)")
    else:
        device.run("systemctl kill --signal=KILL nvargus-daemon")
    broker.wait("health", since, lambda health: health["cameras"][0]["state"] != "streaming")
    unconfigured.health()
    assert device.boot_id() == boot
