SUMMARY = "Linewatch update, for a test bench"

require linewatch-bundle.inc

RAUC_SLOT_rootfs = "linewatch-image-dev"
