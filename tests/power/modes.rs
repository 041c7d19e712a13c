//! Power modes, against stand-ins for nvpmodel that behave as the real one is documented to.

use linewatch_core::power::{PowerEvent, WatchdogReply, WatchdogRequest};
use linewatch_tests::jetson::{BOOT_ID, GPU_MAX, Jetson, MASK, MODE_STATUS};
use tempfile::TempDir;

use crate::watchdog::{Watchdog, assert_refused};

const PROMPTS: &str = r#"echo "NVPM WARN: Reboot required for changing to this power mode: $2"
echo "DO YOU WANT TO REBOOT NOW? enter YES/yes to confirm:"; read -r answer; echo "answer $answer" >> calls
[ "$answer" = YES ] || echo "NVPM ERROR: optMask is 1, no request for power mode""#;

fn select(watchdog: &Watchdog, name: &str) -> WatchdogReply {
    watchdog.ask(&WatchdogRequest::SetPowerMode { name: name.into() })
}

fn board_with_nvpmodel(dir: &TempDir, script: &str) -> Jetson {
    let board = Jetson::orin_nx(dir);
    board.program("nvpmodel", script);
    board
}

#[test]
fn a_mode_is_found_by_name_in_the_live_file_and_never_forced() {
    let dir = TempDir::new().unwrap();
    let board = board_with_nvpmodel(&dir, &format!("echo 612000000 > {GPU_MAX}; echo pmode:000$2 > {MODE_STATUS}"));
    let watchdog = Watchdog::start(&board, "");
    assert_eq!(select(&watchdog, "maxn_super"), WatchdogReply::Done("power mode MAXN_SUPER is in force".into()));
    assert_refused(select(&watchdog, "--force"), "this board has 15W, MAXN_SUPER, 7W, 40W");
    assert_eq!(select(&watchdog, "15w"), WatchdogReply::Done("power mode 15W is in force".into()));
    assert_eq!(board.calls(), ["nvpmodel -m 0"]);
}

#[test]
fn a_switch_that_fails_prompts_or_leaves_the_caps_unset_is_reported() {
    for (script, words) in [
        ("echo 'NVPM ERROR: Error writing 240 to tpc_pg_mask: 16'; exit 255".into(), "tpc_pg_mask: 16"),
        (PROMPTS.into(), "15W needs a reboot, so nothing was changed"),
        (String::new(), "15W is not in force"),
        (format!("echo pmode:0000 > {MODE_STATUS}"), "GPU MAX_FREQ is 918000000, not 612000000"),
    ] {
        let dir = TempDir::new().unwrap();
        let board = board_with_nvpmodel(&dir, &script);
        let watchdog = Watchdog::start(&board, "");
        assert_refused(select(&watchdog, "15W"), words);
        assert!(matches!(watchdog.event(words), PowerEvent::PowerMode { applied: false, .. }));
        assert!(!board.calls().contains(&"answer YES".into()));
    }
}

#[test]
fn an_nvpmodel_that_hangs_is_killed_while_the_watchdog_keeps_answering() {
    let dir = TempDir::new().unwrap();
    let board = board_with_nvpmodel(&dir, "sleep 600");
    let watchdog = Watchdog::start(&board, "[power]\nmode = '15W'");
    assert_refused(select(&watchdog, "15W"), "under way");
    watchdog.event("nvpmodel did not finish in 10 s and was killed");
    assert_refused(select(&watchdog, "MAXN_SUPER"), "fixes the power mode at 15W");
}

#[test]
fn a_mode_from_another_modules_file_is_refused() {
    let dir = TempDir::new().unwrap();
    let board = board_with_nvpmodel(&dir, "");
    assert_refused(select(&Watchdog::start(&board, ""), "40W"), "names CORE_7, which this one lacks");
    assert_eq!(board.calls(), [""; 0]);
}

#[test]
fn a_mode_that_needs_a_reboot_gets_one_only_if_allowed_and_is_verified_after_it() {
    for takes in [true, false] {
        let dir = TempDir::new().unwrap();
        let board = board_with_nvpmodel(&dir, PROMPTS);
        assert_refused(
            select(&Watchdog::start(&board, ""), "7W"),
            "7W needs a reboot, and allow.reboot_for_mode is off",
        );
        let allowed = "[allow]\nreboot_for_mode = true";
        assert!(matches!(select(&Watchdog::start(&board, allowed), "7W"), WatchdogReply::Done(_)));

        board.put(BOOT_ID, "second");
        if takes {
            [(MODE_STATUS, "pmode:0003"), (MASK, "252"), (GPU_MAX, "408000000")]
                .iter()
                .for_each(|(file, value)| board.put(file, value));
        }
        let watchdog = Watchdog::start(&board, allowed);
        assert!(
            matches!(watchdog.event("after the reboot"), PowerEvent::PowerMode { applied, .. } if applied == takes)
        );
        assert_eq!(matches!(select(&watchdog, "7W"), WatchdogReply::Done(_)), takes);
        assert_eq!(board.calls(), ["nvpmodel -m 3", "answer YES"]);
    }
}

#[test]
fn an_image_with_a_fixed_gating_mask_refuses_a_mode_that_no_reboot_could_apply() {
    let dir = TempDir::new().unwrap();
    let board = board_with_nvpmodel(&dir, &format!("echo 612000000 > {GPU_MAX}; echo pmode:000$2 > {MODE_STATUS}"));
    board.put("opt/nvidia/l4t-gpusetup/mask-is-fixed", "");
    let watchdog = Watchdog::start(&board, "[allow]\nreboot_for_mode = true");
    assert_refused(select(&watchdog, "7W"), "another GPU gating mask");
    assert_eq!(select(&watchdog, "15W"), WatchdogReply::Done("power mode 15W is in force".into()));
    assert_eq!(board.calls(), ["nvpmodel -m 0"]);
}
