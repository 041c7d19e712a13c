FILESEXTRAPATHS:prepend := "${THISDIR}/files:"
SRC_URI += "file://linewatch.conf"

do_install:append() {
    install -D -m 0644 -t ${D}${systemd_system_unitdir}/${PN}.service.d ${UNPACKDIR}/linewatch.conf
}

FILES:${PN} += "${systemd_system_unitdir}"
