//! The recovery ladder in the real watchdog, with a stand-in for systemctl.

use linewatch_core::power::{Heartbeat, Inference, PowerEvent, WatchdogRequest};
use linewatch_tests::jetson::{BOOT_ID, Jetson};
use linewatch_tests::wait;
use tempfile::TempDir;

use crate::watchdog::{Watchdog, assert_refused};

const SETTINGS: &str = "[recovery]\nstep_s = 0.5\nmax_reboots = 1";

#[test]
fn a_dead_csi_camera_climbs_to_a_reboot_whose_count_and_reason_survive_it() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.put("sys/class/video4linux/video0/name", "vi-output, imx219 9-0010");
    let streaming = Heartbeat { inference: Inference::Working, csi_streaming: 1, ..Heartbeat::default() };
    let dead = Heartbeat { csi_stalled: 1, ..Heartbeat::default() };
    let lose_the_camera = |watchdog: &Watchdog| {
        watchdog.until(Some(&streaming), |_| true);
        watchdog.until(Some(&dead), |report| report.restart_worker.is_some());
        let report = watchdog.until(Some(&dead), |report| report.status.degraded.is_some());
        assert!(report.board.temperature_c.is_some());
    };
    let restarts = ["systemctl restart nvargus-daemon.service", "systemctl restart --no-block linewatch.service"];

    lose_the_camera(&Watchdog::start(&board, SETTINGS));
    wait::until("three calls", || (board.calls().len() == 3).then_some(()));
    assert_eq!(board.calls(), [restarts[0], restarts[1], "systemctl reboot"]);

    board.put(BOOT_ID, "second");
    board.put("sys/devices/platform/bus@0/c360000.pmc/reset_reason", "MAINSWRST");
    let watchdog = Watchdog::start(&board, SETTINGS);
    watchdog.event("rebooted it because CSI sensor 0 is present but gives no frames (reset reason: MAINSWRST)");
    lose_the_camera(&watchdog);
    wait::until("five calls", || (board.calls().len() >= 5).then_some(()));
    assert_eq!(board.calls()[3..], restarts);
}

#[test]
fn a_reset_by_the_hardware_watchdog_is_published_until_the_agent_has_it() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    drop(Watchdog::start(&board, ""));
    board.put(BOOT_ID, "second");
    board.put("sys/class/watchdog/watchdog0/bootstatus", 32);
    let watchdog = Watchdog::start(&board, "");
    let last = watchdog.until(None, |_| true).notices.pop().unwrap();
    let reason = "the board went down without warning (reset reason: hardware watchdog)".into();
    assert_eq!(last.event, PowerEvent::Restarted { what: "board".into(), reason });
    assert_eq!(
        watchdog.until(Some(&Heartbeat { received: last.number, ..Heartbeat::default() }), |_| true).notices,
        []
    );
}

#[test]
fn a_damaged_ledger_is_set_aside_and_grants_no_reboot() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.put("var/lib/linewatch-watchdog/ledger.json", "{\"version\": 1, \"reb");
    let watchdog = Watchdog::start(&board, "[allow]\nreboot_command = true");
    watchdog.event("set aside as ledger.damaged");
    assert_refused(watchdog.ask(&WatchdogRequest::Reboot), "is spent");
}

#[test]
fn a_reboot_that_systemd_refuses_is_answered_with_why_and_does_not_explain_the_next_boot() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.program("systemctl", "echo Access denied; exit 1");
    let watchdog = Watchdog::start(&board, "[allow]\nreboot_command = true");
    assert_refused(watchdog.ask(&WatchdogRequest::Reboot), "Access denied");
    watchdog.event("systemctl reboot failed");
    drop(watchdog);
    board.put(BOOT_ID, "second");
    Watchdog::start(&board, "").event("the board went down without warning");
}
