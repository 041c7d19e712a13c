# What the production and development images share.

inherit core-image

COMPATIBLE_MACHINE = "(tegra)"
LINEWATCH_PRODUCTION ?= "1"

IMAGE_FEATURES += "read-only-rootfs"
IMAGE_LINGUAS = ""
IMAGE_INSTALL = "\
    packagegroup-base packagegroup-core-boot \
    linewatch linewatch-appliance \
    ${@bb.utils.contains('LINEWATCH_OPTIONS', 'hawkbit', 'rauc-hawkbit-updater', '', d)} \
    ${CORE_IMAGE_EXTRA_INSTALL} \
"
# The health gate alone marks a slot good.
BAD_RECOMMENDATIONS += "rauc-mark-good"

# No larger than its files, or every update would write a whole slot.
IMAGE_FSTYPES += "ext4"
IMAGE_ROOTFS_SIZE = "65536"
IMAGE_OVERHEAD_FACTOR = "1.15"
IMAGE_ROOTFS_MAXSIZE = "${@int(d.getVar('ROOTFSPART_SIZE')) // 1024}"

DATAFILE = "linewatch-data.ext4"
IMAGE_TEGRAFLASH_DATA = "${DEPLOY_DIR_IMAGE}/${DATAFILE}"
do_image_tegraflash_tar[depends] += "linewatch-data:do_deploy"

# A capsule bears only the release of Jetson Linux, so a device cannot tell by itself that the firmware has changed.
linewatch_always_install_capsule() {
    touch ${IMAGE_ROOTFS}/opt/nvidia/UpdateCapsule/always-install
}
ROOTFS_POSTPROCESS_COMMAND += "${@bb.utils.contains('LINEWATCH_OPTIONS', 'firmware', 'linewatch_always_install_capsule', '', d)}"

python () {
    production = d.getVar("LINEWATCH_PRODUCTION") == "1"
    for variable in ("RAUC_KEYRING_FILE", "UEFI_CAPSULE_TRUSTED_PUBLIC_CERT"):
        path = d.getVar(variable) or ""
        bb.parse.mark_dependency(d, path)
        if objection := linewatch.keys.objection(path, production):
            raise bb.parse.SkipRecipe(objection)

    passwordless = bb.utils.filter("IMAGE_FEATURES", "allow-empty-password empty-root-password serial-autologin-root", d)
    if production and passwordless:
        raise bb.parse.SkipRecipe("a production image may not have " + passwordless)

    options = ["aravis", "firmware", "hawkbit", "libav", "tensorrt"]
    if unknown := set(d.getVar("LINEWATCH_OPTIONS").split()) - set(options):
        raise bb.parse.SkipRecipe("LINEWATCH_OPTIONS takes %s, not %s" % (", ".join(options), " ".join(sorted(unknown))))

    import re
    if not re.fullmatch(r"(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9a-z.-]+)?", d.getVar("LINEWATCH_VERSION")):
        raise bb.parse.SkipRecipe("LINEWATCH_VERSION must be like 1.2.3 or 1.2.3-rc.1, or devices will refuse the bundle")
}
