"""NVIDIA's flash layouts."""

import re

FILL_THE_DISK = "0x808"

# meta-tegra edits layouts with sed, so every element keeps a line of its own.
DATA_PARTITION = f"""
        <partition name="linewatch_data" id="{{number}}" type="data">
            <allocation_policy> sequential </allocation_policy>
            <filesystem_type> basic </filesystem_type>
            <size> 1073741824 </size>
            <file_system_attribute> 0 </file_system_attribute>
            <allocation_attribute> {FILL_THE_DISK} </allocation_attribute>
            <percent_reserved> 0 </percent_reserved>
            <align_boundary> 16384 </align_boundary>
            <filename> DATAFILE </filename>
        </partition>"""


def with_data_partition(layout: str) -> str:
    """Adds the data partition as the last on the device that holds the slots."""
    # A stock layout may give the data image to NVIDIA's own small partition.
    layout = re.sub(r"\n[^\n]*<filename>\s*DATAFILE\s*</filename>[^\n]*", "", layout)
    found = re.search(
        r'<device\b(?:(?!</device>).)*name="APP_b".*?(?=\s*<partition name="secondary_gpt")', layout, re.S
    )
    if found is None:
        raise ValueError("the flash layout has no APP_b with a secondary_gpt after it")
    device = re.sub(rf"(<allocation_attribute>\s*){FILL_THE_DISK}\b", r"\g<1>0x8", found[0])
    return layout[: found.start()] + device + DATA_PARTITION.format(number=free_number(device)) + layout[found.end() :]


def free_number(device: str) -> int:
    """A partition without an id follows the one before it, and the slots, which lie last, are 1 and 2."""
    highest = number = 0
    for attributes in re.findall(r"<partition\s([^>]*)>", device):
        if not re.search(r'type="(protective_master_boot_record|primary_gpt)"', attributes):
            given = re.search(r'\bid\s*=\s*"(\d+)"', attributes)
            number = int(given[1]) if given else number + 1
            highest = max(highest, number)
    return highest + 1
