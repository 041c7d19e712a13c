SUMMARY = "A factory vision appliance"
DESCRIPTION = "Counts and inspects parts on cameras, and reports over MQTT and to a PLC."
LICENSE = "Apache-2.0"
LIC_FILES_CHKSUM = "file://${COMMON_LICENSE_DIR}/Apache-2.0;md5=89aea4e17d99a7cacdbeed46a0096b10"

DEPENDS = "glib-2.0 gstreamer1.0 gstreamer1.0-plugins-base openssl"

PV = "${LINEWATCH_VERSION}"

# The source is the tree that this layer lies in.
FILESEXTRAPATHS:prepend := "${LINEWATCH_SOURCE}:"
SRC_URI = "\
    file://Cargo.lock;subdir=source \
    file://Cargo.toml;subdir=source \
    file://board;subdir=source \
    file://crates;subdir=source \
    file://kernels;subdir=source \
    file://packaging;subdir=source \
    file://systemd;subdir=source \
    file://tests;subdir=source \
"

require linewatch-crates.inc

S = "${UNPACKDIR}/source"

inherit cargo pkgconfig useradd

COMPATIBLE_MACHINE = "(tegra)"

# Yocto strips the binaries itself, and keeps their symbols in the -dbg package.
CARGO_BUILD_FLAGS += "--package linewatch --package linewatch-watchdog"
export CARGO_PROFILE_RELEASE_STRIP = "false"

do_install:append() {
    sh ${S}/systemd/image/install ${D}
}

USERADD_PACKAGES = "${PN}"
GROUPADD_PARAM:${PN} = "--system render"
USERADD_PARAM:${PN} = "--system --user-group --groups render,video --no-create-home --home-dir ${localstatedir}/lib/linewatch --shell /sbin/nologin linewatch"

PACKAGE_ARCH = "${MACHINE_ARCH}"
PACKAGES =+ "${PN}-appliance"
FILES:${PN}-appliance += "/data ${sysconfdir} ${nonarch_libdir}/linewatch ${nonarch_libdir}/sysusers.d ${nonarch_libdir}/tmpfiles.d ${systemd_unitdir}"

# What is opened at run time, which Yocto cannot find by itself.
require linewatch-dependencies.inc

RDEPENDS:${PN} += "ca-certificates"

RDEPENDS:${PN}-appliance += "\
    ${PN} \
    e2fsprogs-e2fsck \
    nftables \
    openssh-keygen \
    openssh-sshd \
    os-release \
    rauc \
    rauc-conf \
    systemd-extra-utils \
    systemd-networkd \
    tegra-redundant-boot-base \
    tegra-uefi-capsules \
"
