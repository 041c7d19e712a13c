FILESEXTRAPATHS:prepend := "${LINEWATCH_SOURCE}/systemd/image:"
SRC_URI = "file://rauc-system.conf"

PACKAGE_ARCH = "${MACHINE_ARCH}"

do_install[file-checksums] += "${RAUC_KEYRING_FILE}:True"
do_install() {
    install -D -m 0644 ${RAUC_KEYRING_FILE} ${D}${nonarch_libdir}/rauc/ca.cert.pem
    sed -e 's/@COMPATIBLE@/${LINEWATCH_COMPATIBLE}/' ${S}/rauc-system.conf > ${D}${nonarch_libdir}/rauc/system.conf
}
