# shellcheck shell=bash disable=SC2154
# The virtual device's root filesystem: Debian 13 in place of Yocto, with the image's own binaries and units.

guest_packages=(base-files base-passwd busybox-static coreutils dash dbus e2fsprogs grep gstreamer1.0-plugins-base
    kmod libssl3t64 libubootenv-tool linux-image-arm64 mount nftables openssh-server rauc-service sed systemd
    systemd-sysv systemd-timesyncd udev util-linux)
early_modules=(virtio_pci virtio_blk crc32c_generic ext4 i6300esb)
late_modules=(autofs4 dm-verity loop nbd nf_tables nft_ct squashfs virtio_net virtio-rng)

# module_files DEBIAN MODULE...: the modules' files, each after those that it needs.
module_files() {
    local debian=$1
    shift
    modprobe --config /dev/null --dirname "$debian" --set-version "$(basename "$debian"/lib/modules/*)" \
        --show-depends --all "$@" | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

# add_kernel DEBIAN ROOT
add_kernel() {
    local debian=$1 root=$2 initramfs=$2.initramfs version file count=100
    version=$(basename "$debian"/lib/modules/*)
    [[ -e $debian/lib/modules/$version/modules.dep ]] || depmod --basedir "$debian" "$version"

    mkdir -p "$root/boot" "$root/lib/modules/$version" "$initramfs"/{bin,dev,modules,proc,root}
    cp "$debian/boot/vmlinuz-$version" "$root/boot/Image"
    cp "$debian/lib/modules/$version"/modules.{builtin,builtin.modinfo,order} "$root/lib/modules/$version"
    for file in $(module_files "$debian" "${late_modules[@]}"); do
        xzcat "$file" >"$root/lib/modules/$version/$(basename "$file" .xz)"
    done
    depmod --basedir "$root" "$version"

    for file in $(module_files "$debian" "${early_modules[@]}"); do
        count=$((count + 1))
        xzcat "$file" >"$initramfs/modules/$count.ko"
    done
    cp "$debian/usr/bin/busybox" "$initramfs/bin"
    cp "$repository/hil/virtual/init" "$initramfs"
    (cd "$initramfs" && find . | cpio --quiet --create --format=newc) >"$root/boot/initrd"
}

# Does the little that Debian's package scripts would have done.
configure_debian() {
    local root=$1 units=$1/etc/systemd/system unit
    cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
    cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
    sed -i 's|/bin/bash|/bin/sh|' "$root/etc/passwd"
    qemu-aarch64-static -L "$root" "$root/usr/bin/systemd-sysusers" --root="$root" 2>/dev/null
    echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
    printf 'tmpfs %s tmpfs mode=755\n' /var >"$root/etc/fstab"
    mkdir -p "$root"/{dev,proc,run,sys,tmp,var} "$units"/{sysinit,multi-user}.target.wants
    ln -s /usr/lib/systemd/system/systemd-timesyncd.service "$units/sysinit.target.wants"
    ln -s /usr/lib/systemd/system/systemd-networkd.service "$units/multi-user.target.wants"
    ln -s /usr/lib/systemd/system/multi-user.target "$units/default.target"
    # Every process counts under emulation.
    find "$root/usr/lib/udev/rules.d" -type f -regextype egrep ! -regex '.*/(50-udev|60-persistent-storage\.|80-|99-).*' -delete
    for unit in getty.target dev-{hugepages,mqueue}.mount sys-kernel-{debug,tracing}.mount \
        {ldconfig,modprobe@,systemd-{logind,journal-flush,random-seed,tmpfiles-setup-dev}}.service; do
        ln -s /dev/null "$units/$unit"
    done
    find "$root/usr/lib/systemd/system-generators" -mindepth 1 ! -name systemd-fstab-generator -delete
    # Should provisioning fail, the device must still not look for Debian's public time servers.
    printf '[Time]\nFallbackNTP=\n' >"$root/etc/systemd/timesyncd.conf"
    # Emulation is slow, and slower on a busy host.
    mkdir "$root/etc/systemd/system.conf.d" "$units"/linewatch{,-watchdog}.service.d
    printf '[Service]\nWatchdogSec=60\n' | tee "$units"/linewatch{,-watchdog}.service.d/slow.conf >/dev/null
    printf '[Manager]\nDefaultTimeoutStartSec=300\nDefaultDeviceTimeoutSec=300\n' >"$root/etc/systemd/system.conf.d/slow.conf"
}

# Not in a namespace of one user, where the packages' files could not be given their groups.
unpack_guest() {
    unpack_debian trixie "$cache/debian" "${guest_packages[@]}"
}

# make_root ROOT BINARIES KEYS, after unpack_guest.
make_root() {
    local root=$1 debian=$cache/debian
    mkdir "$root"
    tar --create --directory "$debian" --anchored --exclude=./{boot,var,usr/lib/modules,usr/lib/linux-image*} \
        --exclude=./usr/{share/{doc,info,locale,man,perl*,xml,zoneinfo},lib/{udev/hwdb.d,*/gconv,*/perl*}} . |
        tar --extract --no-same-owner --directory "$root"
    add_kernel "$debian" "$root"

    install -t "$root/usr/bin" "$2"/linewatch{,-watchdog}
    "$repository/systemd/image/install" "$root"
    install -D -m 644 "$3/bundle-ca.cert.pem" "$root/usr/lib/rauc/ca.cert.pem"
    sed -e "s/@COMPATIBLE@/$compatible/" -e 's/^bootloader=.*/bootloader=uboot/' -e '/^bootloader-custom/d' \
        "$repository/systemd/image/rauc-system.conf" >"$root/usr/lib/rauc/system.conf"
    echo '/dev/vda2 0x0 0x4000' >"$root/etc/fw_env.config"
    configure_debian "$root"
}
