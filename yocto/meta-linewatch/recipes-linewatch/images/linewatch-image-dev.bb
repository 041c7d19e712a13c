SUMMARY = "The Linewatch appliance, for a test bench"
DESCRIPTION = "The production image with the tools that the HIL suite uses, and a root shell on the serial console."
LICENSE = "Apache-2.0"

LINEWATCH_PRODUCTION = "0"

inherit linewatch_image

# nooelint: oelint.var.badimagefeature.empty-root-password,oelint.var.badimagefeature.serial-autologin-root
IMAGE_FEATURES += "empty-root-password serial-autologin-root"
IMAGE_INSTALL += "\
    coreutils \
    gstreamer1.0 \
    mosquitto-clients \
    strace \
    tegra-tools-tegrastats \
    v4l-utils \
    ${@bb.utils.contains('LINEWATCH_OPTIONS', 'tensorrt', 'tensorrt-trtexec-prebuilt', '', d)} \
"
