SUMMARY = "Linewatch update"

require linewatch-bundle.inc

RAUC_SLOT_rootfs = "linewatch-image"
