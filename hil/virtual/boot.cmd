# U-Boot's side of RAUC's "uboot" backend. The variables are in partition 2, which begins at sector 0x4800.
virtio dev 0
virtio read ${kernel_addr_r} 0x4800 0x20
env import -c ${kernel_addr_r} 0x4000

setenv slot
for candidate in ${BOOT_ORDER}; do
    if test -z "${slot}" && test ${candidate} = A && test ${BOOT_A_LEFT} -gt 0; then
        setexpr BOOT_A_LEFT ${BOOT_A_LEFT} - 1
        setenv slot A
        setenv partition 3
    elif test -z "${slot}" && test ${candidate} = B && test ${BOOT_B_LEFT} -gt 0; then
        setexpr BOOT_B_LEFT ${BOOT_B_LEFT} - 1
        setenv slot B
        setenv partition 4
    fi
done
if test -z "${slot}"; then
    echo "No slot has a try left"
    poweroff
fi

env export -c -s 0x4000 ${kernel_addr_r} BOOT_ORDER BOOT_A_LEFT BOOT_B_LEFT
virtio write ${kernel_addr_r} 0x4800 0x20

# U-Boot passes this on in the device tree, where a Jetson has its module's serial number.
setenv "serial#" VIRTUAL0001
setenv bootargs root=/dev/vda${partition} rauc.slot=${slot} ro panic=10 oops=panic net.ifnames=0 mitigations=off norandmaps
setenv bootargs ${bootargs} quiet systemd.journald.forward_to_console=yes systemd.condition_needs_update=no
load virtio 0:${partition} ${kernel_addr_r} /boot/Image
load virtio 0:${partition} ${ramdisk_addr_r} /boot/initrd
booti ${kernel_addr_r} ${ramdisk_addr_r}:${filesize} ${fdtcontroladdr}
reset
