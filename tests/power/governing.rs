//! The watchdog on its own: caps, their undoing, bad hardware and its socket.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_core::power::{Heartbeat, PowerCause, PowerState, WatchdogRequest};
use linewatch_tests::jetson::{CPU_MAX, GPU_MAX, GPU_MIN, Jetson, MEMORY_MAX, MODE_STATUS, TOP_HZ};
use linewatch_tests::process::{cpu_s, status_field};
use linewatch_tests::{files, wait};
use tempfile::TempDir;

use crate::watchdog::{self, Watchdog, assert_refused};

fn clocks(board: &Jetson) -> [u64; 4] {
    [GPU_MAX, GPU_MIN, CPU_MAX, MEMORY_MAX].map(|node| board.number(node))
}

fn wait_for_lowest_clock(board: &Jetson) {
    wait::until("the lowest GPU clock", || (board.number(GPU_MAX) == 306_000_000).then_some(()));
}

#[test]
fn with_no_agent_heat_lowers_the_clocks_and_cooling_restores_them() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    let before = clocks(&board);
    let watchdog = Watchdog::start(&board, "[power]\nmax_temp_c = 85");
    board.zone("tj", 97_000);
    watchdog.event("clocks capped: the hottest zone is at 97.0 °C and the limit is 85 °C");
    wait::until("every cap", || {
        (board.number(CPU_MAX) < before[2] && board.number(MEMORY_MAX) < before[3]).then_some(())
    });
    assert!(board.number(GPU_MAX) < TOP_HZ);
    board.zone("tj", 50_000);
    watchdog.event("running freely");
    assert_eq!(clocks(&board), before);
}

#[test]
fn a_start_while_the_kernel_throttles_returns_to_the_modes_cap_not_the_throttled_one() {
    for (mode, cap_hz) in [("pmode:0002", TOP_HZ), ("pmode:0000", 612_000_000)] {
        let dir = TempDir::new().unwrap();
        let board = Jetson::orin_nx(&dir);
        board.put("sys/class/thermal/cooling_device0/type", "devfreq-17000000.gpu");
        board.put("sys/class/thermal/cooling_device0/cur_state", 2);
        board.put(MODE_STATUS, mode);
        board.put(GPU_MAX, 408_000_000);
        board.zone("tj", 100_000);
        let watchdog = Watchdog::start(&board, "");
        wait_for_lowest_clock(&board);
        watchdog.stop();
        assert_eq!(board.number(GPU_MAX), cap_hz);
    }
}

#[test]
fn caps_are_undone_on_exit_and_after_a_crash_even_under_jetson_clocks() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.put(GPU_MIN, TOP_HZ);
    board.zone("tj", 98_000);
    let before = clocks(&board);
    let settings = "[power]\nmax_temp_c = 70";
    let capped = || {
        let watchdog = Watchdog::start(&board, settings);
        wait_for_lowest_clock(&board);
        assert_eq!(board.number(GPU_MIN), 306_000_000);
        watchdog
    };
    drop(capped());
    assert!(watchdog::command(&board, settings).arg("--restore").status().unwrap().success());
    assert_eq!(clocks(&board), before);

    drop(capped());
    let watchdog = capped();
    watchdog.event("the watchdog crashed or was killed");
    assert_eq!(watchdog::command(&board, settings).output().unwrap().status.code(), Some(1), "a second watchdog");
    assert!(watchdog.stop().success());
    assert_eq!(clocks(&board), before);
}

#[test]
fn a_mode_chosen_by_hand_while_capped_becomes_the_clock_to_return_to() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.zone("tj", 98_000);
    let watchdog = Watchdog::start(&board, "[power]\nmax_temp_c = 70");
    wait_for_lowest_clock(&board);
    board.put(GPU_MAX, 612_000_000);
    board.put(MODE_STATUS, "pmode:0000");
    wait_for_lowest_clock(&board);
    assert!(watchdog.stop().success());
    assert_eq!(board.number(GPU_MAX), 612_000_000);
}

#[test]
fn sensors_that_vanish_count_as_hot_and_a_read_only_node_stops_nothing_else() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    fs::set_permissions(board.root.join(CPU_MAX), fs::Permissions::from_mode(0o444)).unwrap();
    let watchdog = Watchdog::start(&board, "[power]\nmax_temp_c = 53");
    fs::remove_dir_all(board.root.join("sys/class/thermal")).unwrap();
    watchdog.until(None, |report| report.status.cause == Some(PowerCause::StaleSensor));
    watchdog.event("no reading from thermal zone cpu");
    watchdog.event(&format!("cannot write /{CPU_MAX}"));
    wait_for_lowest_clock(&board);
}

#[test]
fn a_budget_on_a_board_with_no_power_rail_is_reported_and_caps_nothing() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    fs::remove_dir_all(board.root.join("sys/bus/i2c")).unwrap();
    let watchdog = Watchdog::start(&board, "[power]\nbudget_w = 15");
    watchdog.event("no power reading to hold it by");
    assert_eq!(board.number(GPU_MAX), TOP_HZ);
}

#[test]
fn limits_outside_the_usable_range_are_refused_with_it() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    for (settings, words) in [
        ("[power]\nbudget_w = 2", "use 5.0 to 27.0 W"),
        ("[power]\nmax_temp_c = 104", "use 40 to 99 °C"),
        ("[power]\nbudget = 20", "budget_w"),
        ("[recovery]\nstep_s = nan", "step_s"),
    ] {
        let output = watchdog::command(&board, settings).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}

#[test]
fn the_shipped_settings_run_on_a_machine_with_no_sensors() {
    let dir = TempDir::new().unwrap();
    let watchdog = Watchdog::start(&Jetson { root: dir.path().into() }, include_str!("../../systemd/watchdog.toml"));
    let report = watchdog.until(Some(&Heartbeat::default()), |_| true);
    assert_eq!((report.status.state, report.status.load_budget_fps), (PowerState::Normal, None));
}

#[test]
fn the_socket_refuses_malformed_requests_and_clamps_the_rest() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    let watchdog = Watchdog::start(&board, "[power]\nbudget_w = 20\nmax_temp_c = 90");
    for (bytes, words) in [
        (&b"\xff\xfe\n"[..], "malformed"),
        (b"{\"run\": \"sh\"}\n", "unknown variant"),
        (b"{\"set_power_mode\": {\"name\": \"15W\", \"force\": true}}\n", "unknown field"),
        (&[b' '; 9000], "at most 8192 bytes"),
        (b"\"status\"", "in time"),
    ] {
        assert_refused(watchdog::send(&board, bytes).unwrap(), words);
    }
    assert_refused(watchdog.ask(&WatchdogRequest::Reboot), "allow.reboot_command is off");
    for (asked, held) in [((500.0, 120.0), (20.0, 90.0)), ((15.0, 80.0), (15.0, 80.0)), ((-1.0, -1.0), (5.0, 40.0))] {
        let heartbeat = Heartbeat { budget_w: Some(asked.0), max_temp_c: Some(asked.1), ..Heartbeat::default() };
        let status = watchdog.until(Some(&heartbeat), |_| true).status;
        assert_eq!(status.budget_w.zip(status.max_temp_c), Some(held));
    }
    assert_eq!(board.calls(), [""; 0]);
}

#[test]
fn the_socket_serves_its_user_and_refuses_any_other() {
    if !rustix::process::geteuid().is_root() {
        return files::skip("only root can call as another user");
    }
    let dir = TempDir::new().unwrap();
    fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let board = Jetson::orin_nx(&dir);
    board.put("etc/passwd", "linewatcher:x:4002:4002::/:\nlinewatch:x:4001:4001::/:");
    let _watchdog = Watchdog::start(&board, "");
    // The build folder may be closed to other users.
    let client = dir.path().join("linewatch");
    fs::hard_link(files::program("linewatch"), &client)
        .or_else(|_| fs::copy(files::program("linewatch"), &client).map(drop))
        .unwrap();
    let call_as = |user| {
        let output = Command::new(&client).args(["status", "--root"]).arg(&board.root).uid(user).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(call_as(4001).contains("Governor      normal"));
    assert!(call_as(4002).contains("user 4002 may not use this socket"));
}

#[test]
#[ignore = "a benchmark of a minute"]
fn the_watchdog_uses_under_ten_megabytes_and_a_hundredth_of_a_core() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    let watchdog = Watchdog::start(&board, "[power]\nbudget_w = 12");
    let began = Instant::now();
    let cpu_before = cpu_s(watchdog.pid());
    for _ in 0..120 {
        watchdog.ask(&WatchdogRequest::Heartbeat(Heartbeat { received: u64::MAX, ..Heartbeat::default() }));
        std::thread::sleep(Duration::from_millis(500));
    }
    let percent = 100.0 * (cpu_s(watchdog.pid()) - cpu_before) / began.elapsed().as_secs_f64();
    let kilobytes = status_field(watchdog.pid(), "VmRSS") as f64;
    println!("{:.1} MB resident, {percent:.2}% of a core", kilobytes * 1.024e-3);
    assert!(kilobytes * 1024.0 < 1e7 && percent < 1.0);
}
