//! A Jetson in a folder: real RAUC on a private bus, our real binaries, and stand-ins for the rest.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use linewatch_core::update::{self, Journal, UpdateStage};
use linewatch_tests::files::{program, skip};

use crate::bundle::{BOARD, Bundle, make_key, shell, write_program};
use crate::firmware::Firmware;

const FOLDERS: &str = "usr/bin usr/sbin usr/lib/linewatch usr/lib/rauc etc/linewatch run/linewatch run/rauc data/rauc \
    var/lib/linewatch-update proc/sys/kernel/random sys/firmware/efi/efivars boot/efi/EFI dev/disk/by-partlabel";

/// A process that ends with its owner.
pub struct ChildGuard(pub Child);

impl ChildGuard {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    linewatch_tests::wait::until(what, || condition().then_some(()));
}

pub struct Device {
    pub firmware: Firmware,
    socket: UnixListener,
    rauc: Option<ChildGuard>,
    _bus: ChildGuard,
    folder: tempfile::TempDir,
}

impl Device {
    /// A device that runs release 1.0.0 from slot A, where all works. `None` if this machine cannot have one.
    pub fn flashed() -> Option<Self> {
        let needs = ["/usr/bin/rauc", "/usr/bin/mksquashfs", "/usr/bin/dbus-daemon", "/dev/loop-control"];
        if !rustix::process::geteuid().is_root() || !needs.iter().all(|path| Path::new(path).exists()) {
            skip("needs root, loop devices, and the packages rauc, squashfs-tools and dbus-daemon");
            return None;
        }
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        install(root);
        let address = format!("--address=unix:path={}/run/bus", root.display());
        let bus = ChildGuard::start(Command::new("dbus-daemon").args(["--session", "--nofork", &address]));
        wait_until("the bus", || root.join("run/bus").exists());
        let socket = UnixListener::bind(root.join(update::SOCKET)).unwrap();
        socket.set_nonblocking(true).unwrap();
        let mut device = Self { firmware: Firmware::flash(root), socket, rauc: None, _bus: bus, folder };
        device.write("etc/os-release", "VERSION_ID=1.0.0\n");
        device.write("etc/linewatch/update.toml", "deadline_s = 1\nsettle_s = 0\n");
        device.all_works();
        device.reboot();
        Some(device)
    }

    pub fn path(&self, from_root: &str) -> PathBuf {
        self.folder.path().join(from_root)
    }

    pub fn write(&self, from_root: &str, text: &str) {
        fs::write(self.path(from_root), text).unwrap();
    }

    pub fn all_works(&self) {
        self.self_test_says("exit 0");
        self.model_gives("cuda", 0.8);
        self.service_has(r#""cameras":["infeed","outfeed"],"broker":true"#);
    }

    pub fn self_test_says(&self, script: &str) {
        self.write("self-test", script);
    }

    pub fn model_gives(&self, engine: &str, score: f32) {
        self.write("fingerprint", &format!(r#"{{"digest":"d","engine":"{engine}","scores":[{score}]}}"#));
    }

    pub fn service_has(&self, fields: &str) {
        self.write(update::SERVICE, &format!(r#"{{"written_s":{},{fields}}}"#, u32::MAX));
    }

    pub fn bundle(&self, bundle: Bundle) -> PathBuf {
        bundle.make(self.folder.path())
    }

    pub fn install(&self, bundle: &Path) -> Output {
        self.update(&["install", bundle.to_str().unwrap()])
    }

    /// Runs `linewatch update`, and plays systemd's part at the socket.
    pub fn update(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(program("linewatch"));
        command.arg("update").arg("--root").arg(self.folder.path()).args(arguments);
        let mut client = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the command to end", || {
            if let Ok((connection, _)) = self.socket.accept() {
                self.step("serve").stdin(OwnedFd::from(connection)).output().unwrap();
            }
            client.try_wait().unwrap().is_some()
        });
        client.wait_with_output().unwrap()
    }

    pub fn step(&self, step: &str) -> Command {
        let mut command = Command::new(self.path("usr/bin/linewatch-watchdog"));
        command.args(["update", step]);
        command
    }

    pub fn backend(&self, call: &str) -> Result<String, String> {
        let output = self.step("backend").args(call.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().trim().to_owned();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Boots as far as RAUC. The gate is not run.
    pub fn start(&mut self, cold: bool) {
        self.rauc = None;
        self.firmware.boot(cold);
        self.write("proc/sys/kernel/random/boot_id", &fastrand::u64(..).to_string());
        fs::remove_file(self.path("reboot-wanted")).ok();
        // RAUC asks the backend for the current slot only from release 1.11.
        let slot = format!("--override-boot-slot={}", self.backend("get-current").unwrap());
        let configuration = format!("--conf={}", self.path("usr/lib/rauc/system.conf").display());
        let rauc = || Command::new(self.path("usr/bin/rauc"));
        let service = ChildGuard::start(rauc().args(["service", &configuration, &slot]));
        wait_until("RAUC", || rauc().arg("status").output().unwrap().status.success());
        self.rauc = Some(service);
    }

    pub fn gate(&self) {
        let output = self.step("gate").output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn reboot(&mut self) {
        self.start(false);
        self.gate();
    }

    /// Reboots for as long as the device asks for it.
    pub fn settle(&mut self) {
        for _ in 0..10 {
            if !self.path("reboot-wanted").exists() {
                return;
            }
            self.reboot();
        }
        panic!("the device keeps rebooting");
    }

    pub fn stages(&self) -> Vec<UpdateStage> {
        let mut stages: Vec<_> = Journal::read(self.folder.path()).after(0).map(|entry| entry.report.stage).collect();
        stages.dedup();
        stages
    }

    #[track_caller]
    pub fn assert_ended(&self, slot: usize, stage: UpdateStage, reason: &str) {
        let last = Journal::read(self.folder.path()).entries.pop().unwrap().report;
        assert_eq!((self.firmware.slot(), last.stage), (slot, stage), "{last:?}");
        assert!(last.reason.as_deref().unwrap_or_default().contains(reason), "{last:?}");
        assert!(!self.path(update::TRIAL).exists() && !self.path("reboot-wanted").exists());
    }
}

fn install(root: &Path) {
    shell(root, &format!("mkdir -p {FOLDERS}; truncate -s 2M dev/disk/by-partlabel/APP dev/disk/by-partlabel/APP_b"));
    make_key(root, "trusted");
    make_key(root, "stranger");
    fs::copy(root.join("trusted.pem"), root.join("usr/lib/rauc/ca.cert.pem")).unwrap();

    let at = root.display();
    let shipped = include_str!("../../systemd/image/rauc-system.conf").replace("=/", &format!("={at}/"));
    let settings = shipped.replace("@COMPATIBLE@", BOARD).replace("verity", "plain");
    fs::write(root.join("usr/lib/rauc/system.conf"), settings).unwrap();

    let script = |path: &str, body: String| write_program(&root.join(path), &format!("#!/bin/sh\n{body}\n"));
    let bus = format!("DBUS_STARTER_BUS_TYPE=session DBUS_SESSION_BUS_ADDRESS=unix:path={at}/run/bus");
    script("usr/bin/rauc", format!("PATH={at}/usr/bin:$PATH {bus} exec /usr/bin/rauc \"$@\""));
    let watchdog = program("linewatch-watchdog");
    script("usr/bin/linewatch-watchdog", format!("shift; exec {} update --root {at} \"$@\"", watchdog.display()));
    for step in ["pre-install", "post-install", "backend"] {
        let shipped = include_str!("../../systemd/image/lib/rauc-step");
        write_program(&root.join("usr/lib/linewatch").join(step), &shipped.replace(" /usr", &format!(" {at}/usr")));
    }
    script("usr/bin/systemctl", format!("[ \"$*\" = reboot ] && touch {at}/reboot-wanted"));
    script("usr/bin/systemd-run", format!("case $* in *self-test) . {at}/self-test;; *) cat {at}/fingerprint;; esac"));
    write_program(&root.join("usr/sbin/nvbootctrl"), include_str!("nvbootctrl"));
}
