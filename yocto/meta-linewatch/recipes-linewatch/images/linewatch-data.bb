SUMMARY = "The data partition as it is flashed"
DESCRIPTION = "An ext4 image with the files of LINEWATCH_SITE, or an empty one."
LICENSE = "Apache-2.0"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/Apache-2.0;md5=89aea4e17d99a7cacdbeed46a0096b10"

DEPENDS = "e2fsprogs-native"

FILESEXTRAPATHS:prepend := "${LINEWATCH_SOURCE}/yocto:"
SRC_URI = "file://make-data-image"

S = "${UNPACKDIR}"

inherit deploy nopackages

INHIBIT_DEFAULT_DEPS = "1"
PACKAGE_ARCH = "${MACHINE_ARCH}"

# The image holds the site's secrets and the time of day, so it is made afresh and kept out of shared caches.
SSTATE_SKIP_CREATION:task-deploy = "1"
do_deploy[nostamp] = "1"
do_deploy() {
    sh ${S}/make-data-image ${DEPLOYDIR}/linewatch-data.ext4 ${LINEWATCH_SITE}
}
addtask deploy after do_compile before do_build
