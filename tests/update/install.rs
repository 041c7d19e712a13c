//! From the request to the switch.

use std::fs;

use linewatch_core::update::UpdateStage::{Committed, Failed, Installed, Installing, Refused, Trial};

use crate::bundle::Bundle;
use crate::device::Device;
use crate::firmware::{ARMED_CAPSULE, FLASHED};

const NEWER: u32 = FLASHED + 1;

#[test]
fn the_same_firmware_switches_without_a_capsule() {
    let Some(mut device) = Device::flashed() else { return };
    device.firmware.set("BootNext", &[1]);
    let output = device.install(&device.bundle(Bundle::GOOD));
    assert!(output.status.success(), "{output:?}");
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.lines().last().unwrap().contains(r#""stage":"installed""#), "{printed}");
    assert!(!device.path(ARMED_CAPSULE).exists());
    assert_eq!(device.backend("get-primary").unwrap(), "B");

    device.settle();
    device.assert_ended(1, Committed, "");
    assert_eq!(device.stages(), [Installing, Installed, Trial, Committed]);
    assert!(device.firmware.is_bootable(0));
}

#[test]
fn new_firmware_switches_by_its_capsule_alone_and_each_chain_gets_it_once() {
    let Some(mut device) = Device::flashed() else { return };
    let bundle = device.bundle(Bundle { firmware: Some(NEWER), ..Bundle::GOOD });
    for (slot, by_capsule, versions) in [(1, true, [FLASHED, NEWER]), (0, true, [NEWER; 2]), (1, false, [NEWER; 2])] {
        device.firmware.set("BootChainFwStatus", &[0]);
        assert!(device.install(&bundle).status.success());
        assert_eq!(device.path(ARMED_CAPSULE).exists(), by_capsule);
        assert_eq!(device.backend("get-primary").unwrap(), ["A", "B"][slot]);
        device.settle();
        device.assert_ended(slot, Committed, "");
        assert_eq!(device.firmware.versions(), versions);
    }
}

#[test]
fn firmware_of_the_same_version_is_written_when_the_release_demands_it() {
    let Some(mut device) = Device::flashed() else { return };
    assert!(device.install(&device.bundle(Bundle { demands_capsule: true, ..Bundle::GOOD })).status.success());
    assert!(device.path(ARMED_CAPSULE).exists());
    device.settle();
    device.assert_ended(1, Committed, "");
}

#[test]
fn a_second_install_before_the_reboot_withdraws_the_firsts_capsule() {
    let Some(mut device) = Device::flashed() else { return };
    assert!(device.install(&device.bundle(Bundle { firmware: Some(NEWER), ..Bundle::GOOD })).status.success());
    assert!(device.install(&device.bundle(Bundle::GOOD)).status.success());
    device.settle();
    device.assert_ended(1, Committed, "");
    assert_eq!(device.firmware.versions(), [FLASHED; 2]);
}

#[test]
fn a_reboot_that_fails_is_reported_and_the_next_boot_still_tries_the_release() {
    let Some(mut device) = Device::flashed() else { return };
    device.write("usr/bin/systemctl", "#!/bin/sh\necho Access denied; exit 1\n");
    let output = device.install(&device.bundle(Bundle::GOOD));
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("next boot: Access denied"), "{output:?}");
    device.reboot();
    device.assert_ended(1, Committed, "");
}

#[test]
fn a_passing_failure_before_any_write_is_tried_again() {
    let Some(mut device) = Device::flashed() else { return };
    let fail_once = format!(
        "#!/bin/sh\nif [ \"$1\" = install ] && mkdir {} 2>/dev/null; then\n\
         echo 'LastError: Failed to load dm table: Argument list too long'; exit 1; fi\n",
        device.path("failed").display()
    );
    device.write("usr/bin/rauc", &(fail_once + &fs::read_to_string(device.path("usr/bin/rauc")).unwrap()));
    let output = device.install(&device.bundle(Bundle::GOOD));
    assert!(output.status.success() && device.path("failed").exists(), "{output:?}");
    device.settle();
    assert_eq!(device.stages(), [Installing, Installed, Trial, Committed]);
}

#[test]
fn a_bad_bundle_is_refused_with_its_reason_and_touches_neither_slot() {
    let Some(mut device) = Device::flashed() else { return };
    let damaged = |damage: fn(&mut Vec<u8>)| {
        let path = device.bundle(Bundle::GOOD);
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(&path, bytes).unwrap();
        path
    };
    let unsigned = |bytes: &mut Vec<u8>| {
        let signature = u64::from_be_bytes(*bytes.last_chunk().unwrap());
        bytes.truncate(bytes.len() - 8 - signature as usize);
    };
    for (bundle, reason) in [
        (damaged(unsigned), "unsigned"),
        (damaged(|bytes| bytes.truncate(bytes.len() - 100)), "cut short"),
        (damaged(Vec::clear), "no bundle"),
        (damaged(|bytes| bytes[200] ^= 1), "does not match its signature"),
        (device.bundle(Bundle { signer: "stranger", ..Bundle::GOOD }), "not signed by a key that this device trusts"),
        (device.bundle(Bundle { version: "0.9.0", ..Bundle::GOOD }), "0.9.0 is older than the running 1.0.0"),
        (device.bundle(Bundle { board: "linewatch-other", ..Bundle::GOOD }), "is for linewatch-other"),
    ] {
        let output = device.install(&bundle);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(reason), "{output:?}");
        device.assert_ended(0, Refused, reason);
    }
    device.reboot();
    assert!(device.firmware.slot() == 0 && device.firmware.is_bootable(1));
    for slot in ["APP", "APP_b"] {
        assert!(fs::read(device.path("dev/disk/by-partlabel").join(slot)).unwrap().iter().all(|&byte| byte == 0));
    }
}

#[test]
fn a_capsule_that_cannot_be_staged_prevents_the_switch_and_any_return_to_that_slot() {
    let Some(mut device) = Device::flashed() else { return };
    assert_eq!(device.install(&device.bundle(Bundle { firmware: None, ..Bundle::GOOD })).status.code(), Some(1));
    device.assert_ended(0, Failed, "tegra-bl.cap");
    device.reboot();
    device.assert_ended(0, Failed, "tegra-bl.cap");

    let output = device.update(&["rollback"]);
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no release that is known to work"));
    assert!(device.backend("set-state A bad").unwrap_err().contains("last bootable"));
}

#[test]
fn a_power_cut_after_the_writing_is_judged_on_whichever_side_of_the_switch_it_falls() {
    for (switched, slot, stage, reason) in [(false, 0, Failed, "interrupted"), (true, 1, Committed, "")] {
        let Some(mut device) = Device::flashed() else { return };
        device.write("usr/lib/linewatch/post-install", "#!/bin/sh\n");
        assert_eq!(device.install(&device.bundle(Bundle::GOOD)).status.code(), Some(1));
        if !switched {
            device.backend("set-primary A").unwrap();
        }
        device.start(true);
        device.gate();
        device.assert_ended(slot, stage, reason);
        assert_eq!(device.firmware.is_bootable(1), switched);
    }
}
