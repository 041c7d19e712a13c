//! From the switch to the verdict.

use linewatch_core::update::TRIAL;
use linewatch_core::update::UpdateStage::{Committed, Failed, Installed, Installing, RolledBack, RollingBack, Trial};

use crate::bundle::Bundle;
use crate::device::{ChildGuard, Device, wait_until};
use crate::firmware::FLASHED;

fn about_to_try(bundle: Bundle) -> Option<Device> {
    let device = Device::flashed()?;
    assert!(device.install(&device.bundle(bundle)).status.success());
    Some(device)
}

/// Starts a gate whose self-test goes on until the file `go` appears.
fn gate_in_the_middle_of_its_trial(device: &Device) -> ChildGuard {
    let begun = device.path("begun");
    let go = device.path("go");
    std::fs::remove_file(&begun).ok();
    let begun_at = begun.display();
    let go_at = go.display();
    device
        .self_test_says(&format!("touch {begun_at}; while [ -e {begun_at} ] && [ ! -e {go_at} ]; do sleep 0.05; done"));
    let gate = ChildGuard::start(&mut device.step("gate"));
    wait_until("the self-test", || begun.exists());
    gate
}

#[test]
fn a_release_that_does_worse_is_left_with_the_reason() {
    type Fault = fn(&Device);
    let faults: [(Fault, &str); 6] = [
        (|new| new.self_test_says("echo 'error: 0 of 9 parts' >&2; exit 1"), "the self-test failed: 0 of 9 parts"),
        (|new| new.model_gives("cuda", 0.6), "a score of 0.800 is now 0.600"),
        (|new| new.model_gives("cpu", 0.8), "ran on cuda before, and runs on cpu now"),
        (|new| new.service_has(r#""cameras":["infeed"],"broker":true"#), "do not work now: outfeed"),
        (|new| new.service_has(r#""cameras":["infeed","outfeed"]"#), "the broker was connected before"),
        (|new| new.write("run/linewatch/service.json", ""), "the service is not running"),
    ];
    let Some(mut device) = Device::flashed() else { return };
    let bundle = device.bundle(Bundle { firmware: Some(FLASHED + 1), ..Bundle::GOOD });
    for (fault, reason) in faults {
        device.all_works();
        assert!(device.install(&bundle).status.success());
        fault(&device);
        device.settle();
        device.assert_ended(0, RolledBack, reason);
        assert!(device.stages().ends_with(&[Installing, Installed, Trial, RollingBack, RolledBack]));
        assert!(!device.firmware.is_bootable(1));
    }
}

#[test]
fn what_was_already_broken_condemns_no_slot() {
    let Some(mut device) = Device::flashed() else { return };
    device.write("fingerprint", "");
    device.service_has(r#""cameras":[]"#);
    device.self_test_says("exit 1");
    for _ in 0..5 {
        device.reboot();
    }
    assert_eq!(device.firmware.slot(), 0);

    assert!(device.install(&device.bundle(Bundle::GOOD)).status.success());
    device.self_test_says("exit 0");
    device.settle();
    device.assert_ended(1, Committed, "");
}

#[test]
fn a_release_that_never_reaches_its_gate_is_left_by_the_firmware() {
    let Some(mut device) = about_to_try(Bundle::GOOD) else { return };
    for _ in 0..3 {
        device.start(false);
        assert_eq!(device.firmware.slot(), 1);
    }
    device.reboot();
    device.assert_ended(0, RolledBack, "did not boot");

    assert!(device.install(&device.bundle(Bundle::GOOD)).status.success());
    device.settle();
    device.assert_ended(1, Committed, "");
}

#[test]
fn power_cuts_refill_the_firmwares_count_but_not_the_gates() {
    let Some(mut device) = about_to_try(Bundle::GOOD) else { return };
    for _ in 0..3 {
        device.start(true);
        drop(gate_in_the_middle_of_its_trial(&device));
    }
    device.start(true);
    device.gate();
    device.settle();
    device.assert_ended(0, RolledBack, "booted 3 times");
}

#[test]
fn during_a_trial_an_install_is_refused_and_a_rollback_wins() {
    let Some(mut device) = about_to_try(Bundle::GOOD) else { return };
    device.start(false);
    let mut gate = gate_in_the_middle_of_its_trial(&device);
    let refused = device.install(&device.bundle(Bundle::GOOD));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("on trial"), "{refused:?}");
    assert!(device.update(&["rollback"]).status.success());
    device.write("go", "");
    assert!(gate.0.wait().unwrap().success());
    device.settle();
    device.assert_ended(0, RolledBack, "an operator");
    assert!(!device.stages().contains(&Committed) && !device.firmware.is_bootable(1));
}

#[test]
fn a_rollback_after_the_commit_can_itself_be_undone() {
    let Some(mut device) = about_to_try(Bundle::GOOD) else { return };
    device.settle();
    for slot in [0, 1] {
        assert!(device.update(&["rollback"]).status.success());
        device.settle();
        device.assert_ended(slot, RolledBack, "an operator");
    }
}

#[test]
fn a_failing_release_is_kept_when_there_is_nothing_to_go_back_to() {
    let Some(mut device) = about_to_try(Bundle::GOOD) else { return };
    device.firmware.set("RootfsStatusSlotA", &[0xff]);
    device.self_test_says("exit 1");
    device.settle();
    device.assert_ended(1, Failed, "kept because the other slot is not bootable");
}

#[test]
fn a_damaged_record_is_reported_and_costs_no_slot() {
    let Some(mut device) = Device::flashed() else { return };
    device.write(TRIAL, "{\"format\":");
    device.reboot();
    device.assert_ended(0, Failed, "damaged");
}
