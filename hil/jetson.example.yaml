# A Jetson on a bench, flashed with linewatch-image-dev and a site.toml that holds the key below.
# See docs/internals/hil.md.
targets:
  main:
    # Also: fresh, blind-bundle, capsule-bundle, firmware-bundle, panic-bundle, csi, usb, gige, tensorrt, soak, gpio-loop
    features: [jetson]
    options:
      node: linewatch-1421023000000  # the device's host name
      fps: 15
      patience_s: 1800               # the longest that any one step may take
      listen: 192.0.2.1              # where the suite's broker and download server listen
      host: 192.0.2.1                # that address as the device sees it
      mqtt_port: 18830
      http_port: 18080
      # csi_sensor: 0
      # csi_slow_mode: [3280, 2464, 21]
      # usb_device: /dev/video0
      # soak_minutes: 60
      # gpio_output: PAC.06
      # gpio_input: PR.04
    resources:
      NetworkPowerPort:
        model: gude
        host: 192.0.2.2
        index: 1
      RawSerialPort:
        port: /dev/ttyUSB0
        speed: 115200
      NetworkService:
        address: 192.0.2.10
        username: root
    drivers:
      NetworkPowerDriver:
        delay: 5.0
      SerialDriver: {}
      SSHDriver:
        keyfile: bench/id_ed25519
paths:
  bundles: bench/bundles  # good.raucb, and those that the features name
  model: bench/model.onnx
  clip: bench/clip.mp4    # H.264 or H.265, at least 51 frames, showing something that the model knows
