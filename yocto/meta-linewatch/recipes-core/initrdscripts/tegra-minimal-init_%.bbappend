FILESEXTRAPATHS:prepend := "${THISDIR}/${PN}:"
SRC_URI += "file://platform-pre-switchroot"

# The stock script opens a shell, or waits for ever, when the slot will not mount. An init that ends is a panic,
# and so a reboot that costs the slot a try.
do_install:append() {
    grep -q '|| exec sh$' ${D}/init || bbfatal "The init script has changed: check what it does when the root will not mount"
    sed -i -e 's/|| exec sh$/|| exit 1/' -e 's/while true; do/for try in $(seq 300); do/' ${D}/init
    install -m 0644 ${UNPACKDIR}/platform-pre-switchroot ${D}${sysconfdir}
}
