# Only the disk that holds the root gets the partition, so that its name is unique.
LINEWATCH_LAYOUT = "${@d.getVar('PARTITION_LAYOUT_TEMPLATE' if d.getVar('TNSPEC_BOOTDEV') == d.getVar('TNSPEC_BOOTDEV_DEFAULT') else 'PARTITION_LAYOUT_EXTERNAL')}"

python linewatch_add_data_partition() {
    from pathlib import Path

    path = Path(d.expand("${D}${datadir}/l4t-storage-layout/${LINEWATCH_LAYOUT}"))
    path.write_text(linewatch.layout.with_data_partition(path.read_text()))
}
do_install[postfuncs] += "linewatch_add_data_partition"
