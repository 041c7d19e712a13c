# Made from packaging/dependencies.toml by: python3 packaging/check_dependencies.py --write

RDEPENDS:${PN} += "\
    cuda-cudart \
    cuda-nvrtc \
    glib-networking \
    gstreamer1.0 \
    gstreamer1.0-plugins-bad-bayer \
    gstreamer1.0-plugins-bad-jpegformat \
    gstreamer1.0-plugins-bad-mpegpsdemux \
    gstreamer1.0-plugins-bad-mpegtsdemux \
    gstreamer1.0-plugins-bad-rtmp2 \
    gstreamer1.0-plugins-bad-videoparsersbad \
    gstreamer1.0-plugins-bad-webp \
    gstreamer1.0-plugins-base-meta \
    gstreamer1.0-plugins-good-meta \
    gstreamer1.0-plugins-tegra \
    nv-tegra-release \
    tegra-argus-daemon \
    tegra-libraries-cuda \
    tegra-libraries-multimedia-utils \
    tegra-libraries-nvml \
    tegra-nvpmodel \
"

# nooelint: oelint.vars.dependsordered
RDEPENDS:${PN} += "${@bb.utils.contains('LINEWATCH_OPTIONS', 'aravis', 'aravis', '', d)}"
# nooelint: oelint.vars.dependsordered
RDEPENDS:${PN} += "${@bb.utils.contains('LINEWATCH_OPTIONS', 'libav', 'gstreamer1.0-libav', '', d)}"
# nooelint: oelint.vars.dependsordered
RDEPENDS:${PN} += "${@bb.utils.contains('LINEWATCH_OPTIONS', 'tensorrt', 'onnxruntime tensorrt-core tensorrt-plugins-prebuilt', '', d)}"

# Only recommended, since a driver that is built into the kernel has no package.
RRECOMMENDS:${PN} += "\
    kernel-module-ax88179-178a \
    kernel-module-cdc-ncm \
    kernel-module-r8152 \
    kernel-module-uvcvideo \
"
