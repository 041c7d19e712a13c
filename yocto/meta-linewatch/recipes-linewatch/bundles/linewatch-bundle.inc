DESCRIPTION = "A signed RAUC bundle of the root filesystem, which holds the kernel and the firmware capsule."
LICENSE = "Apache-2.0"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/Apache-2.0;md5=89aea4e17d99a7cacdbeed46a0096b10"

SRC_URI = "file://hook"

inherit bundle

RAUC_BUNDLE_COMPATIBLE = "${LINEWATCH_COMPATIBLE}"
RAUC_BUNDLE_VERSION = "${LINEWATCH_VERSION}"
RAUC_BUNDLE_FORMAT = "verity"
RAUC_BUNDLE_HOOKS[file] = "hook"
RAUC_BUNDLE_SLOTS = "rootfs"
RAUC_SLOT_rootfs[fstype] = "ext4"
RAUC_SLOT_rootfs[hooks] = "post-install"
