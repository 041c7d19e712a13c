//! The limits on a configuration that comes by command. Whoever may send one may tune the node, but not take it over.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use crate::config::Config;
use crate::config::camera::{CameraConfig, Source, SrtAddress};
use crate::config::mqtt::MqttConfig;
use crate::permission::Permission;
use crate::secret::Password;

/// The tables that a command may change. Any other, also one that is added later, belongs to the file alone.
const OPEN_TABLES: &[&str] =
    &["model", "models", "camera", "health", "power", "snapshots", "clips", "shifts", "history", "collect"];

/// The kinds of file in which the agent keeps its own records, which hold the configuration with its passwords,
/// and its downloads that are not yet checked.
const RECORD_EXTENSIONS: [&str; 4] = ["json", "toml", "redb", "part"];

/// The tables that a command may change.
pub fn open_tables() -> &'static [&'static str] {
    OPEN_TABLES
}

/// Completes `sent` with the cameras and closed tables that it leaves out, and gives its text and meaning if it is within limits.
///
/// `file` is the configuration file, as an absolute path. Nothing that `sent` names is opened.
pub fn vet_config(sent: &str, running_text: &str, running: &Config, file: &Path) -> Result<(String, Config), String> {
    let folder = file.parent().unwrap_or(file);
    let sent = &crate::text::decode(sent.as_bytes()).map_err(|error| error.to_string())?;
    let parse = |text: &str| Config::parse(text, folder).map_err(|error| error.to_string());
    let Ok(mut tables) = sent.parse::<toml::Table>() else {
        return Err(parse(sent).err().unwrap_or_else(|| "the configuration is not TOML".into()));
    };
    let mut kept: toml::Table = running_text.parse().map_err(|_| "the running configuration cannot be read")?;
    let mut sent = sent.to_owned();
    // `detections` may come alone, so that the broker's password need not travel with it.
    if let (Some(toml::Value::Table(mqtt)), Some(toml::Value::Table(whole))) =
        (tables.get("mqtt"), kept.get_mut("mqtt"))
        && mqtt.keys().eq(["detections"])
    {
        whole.extend(mqtt.clone());
        tables.remove("mqtt");
        sent = tables.to_string();
    }
    let is_closed = |key: &&String| !OPEN_TABLES.contains(&key.as_str());
    // Whether such a table is accepted would tell whether its password was guessed right.
    if let Some(table) = tables.keys().filter(is_closed).find(|key| carries_a_password(&tables[*key])) {
        let table = crate::redact::value(table);
        return Err(format!("a command cannot carry the password of [{table}]; leave the table out to keep it"));
    }
    let changed =
        tables.keys().filter(is_closed).find(|key| *key != "mqtt" && kept.get(*key) != tables.get(*key)).cloned();
    // Cameras go only when the text says so, and those that stay need their models.
    let stays = |key: &str| {
        !OPEN_TABLES.contains(&key) || (["camera", "models"].contains(&key) && !tables.contains_key("camera"))
    };
    // An empty list is written as a key, which would land in the last table of `sent`.
    kept.retain(|key, value| stays(key) && !tables.contains_key(key) && !value.as_array().is_some_and(Vec::is_empty));
    let text = format!("{sent}\n{kept}");
    let new = parse(&text)?;
    let without_detections = |mqtt: &MqttConfig| MqttConfig { detections: Default::default(), ..mqtt.clone() };
    if let Some(table) = changed {
        return Err(format!("[{table}] cannot be changed by a command; leave it out to keep it"));
    }
    if new.mqtt.as_ref().map(without_detections) != running.mqtt.as_ref().map(without_detections) {
        return Err("in [mqtt], a command can change only `detections`; leave the table out to keep it".into());
    }
    let libraries = |config: &Config| -> Vec<_> {
        config.models.values().chain([&config.model]).filter_map(|model| model.onnxruntime_library.clone()).collect()
    };
    if libraries(&new).iter().any(|library| !libraries(running).contains(library)) {
        return Err("a model's onnxruntime_library cannot be set by a command".into());
    }
    if new.wired_triggers() != running.wired_triggers() {
        return Err("a command cannot change the wiring: keep each inspection's Modbus or GPIO trigger as it is".into());
    }
    let may_set_mode = running.mqtt.as_ref().is_some_and(|mqtt| mqtt.commands.contains(&Permission::SetPowerMode));
    if new.power.mode != running.power.mode && !may_set_mode {
        return Err("power.mode cannot be changed, since \"set_power_mode\" is not in mqtt.commands".into());
    }
    // The file still names the password of a camera that an earlier command has removed.
    let on_disk = Config::load(file).ok();
    let secrets: Vec<_> = on_disk.iter().chain([running]).flat_map(secret_files).chain([file]).collect();
    let model_paths =
        |config: &Config| paths_in(&serde_json::json!({ "model": config.model, "models": config.models }));
    // `running` may name a model that came by command, in place of the one that its text names.
    let known: Vec<_> = parse(running_text).iter().chain([running]).flat_map(model_paths).collect();
    for path in model_paths(&new).iter().filter(|path| !known.contains(path)) {
        check_path(path, running, &secrets)?;
    }
    for camera in &new.cameras {
        check_camera(camera, running, &secrets).map_err(|error| format!("camera {:?}: {error}", camera.name))?;
    }
    Ok((text, new))
}

/// Whether a password is written out in it, at any depth.
fn carries_a_password(value: &toml::Value) -> bool {
    let mut entries = value.as_table().into_iter().flatten();
    entries.any(|(key, inner)| if inner.is_table() { carries_a_password(inner) } else { key == "password" })
}

fn check_camera(camera: &CameraConfig, running: &Config, secrets: &[&Path]) -> Result<(), String> {
    let source = camera.source.parse()?;
    let mut old = running.cameras.iter().filter_map(|old| Some((old.source.parse().ok()?, &old.password)));
    // A network source is written as its scheme, host and port.
    let has_it_already =
        |(old, password): (Source, &_)| old.to_string() == source.to_string() && *password == camera.password;
    if matches!(camera.password, Some(Password::File(_) | Password::Credential(_))) && !old.clone().any(has_it_already)
    {
        return Err("a stored password cannot be sent to another host".into());
    }
    match &source {
        _ if old.any(|(old, _)| old == source) => Ok(()),
        Source::Pipeline(_) => Err("a command cannot name a raw pipeline".into()),
        Source::V4l2(path) if path.starts_with("/dev") => match is_attached_camera(path, Path::new("/")) {
            true => Ok(()),
            false => Err(format!("{source} is not a camera that is attached to this node")),
        },
        Source::File(path) | Source::V4l2(path) => check_path(path, running, secrets),
        Source::Udp(_) | Source::Srt(SrtAddress { listens: true, .. }) => {
            Err("a command cannot open a port on the node".into())
        }
        Source::Rtsp(_) | Source::Http(_) | Source::Rtmp(_) | Source::Srt(_) => Ok(()),
        Source::Csi(_) | Source::Gige(_) | Source::Conveyor => Ok(()),
    }
}

/// Whether it is `/dev/videoN` or one of udev's links to that, and the kernel lists it as a video device.
///
/// Only root can write to these folders, so the name cannot be made to lead elsewhere once it has been checked.
fn is_attached_camera(path: &Path, root: &Path) -> bool {
    let device = || {
        let folder = path.parent()?.to_str()?.strip_prefix('/')?;
        ["dev", "dev/v4l/by-id", "dev/v4l/by-path"].contains(&folder).then_some(())?;
        let real = root.join(folder).join(path.file_name()?).canonicalize().ok()?;
        let name = real.strip_prefix(root.join("dev").canonicalize().ok()?).ok()?.to_str()?;
        name.strip_prefix("video")?.parse::<u32>().ok()?;
        Some(root.join("sys/class/video4linux").join(name))
    };
    device().is_some_and(|listed| listed.exists())
}

/// Paths are absolute once a configuration is read, so this finds them under any key.
fn paths_in(value: &Value) -> Vec<PathBuf> {
    match value {
        Value::String(text) if text.starts_with('/') => vec![text.into()],
        Value::Object(table) => table.values().flat_map(paths_in).collect(),
        _ => Vec::new(),
    }
}

/// Every password file and private key that `config` names.
fn secret_files(config: &Config) -> impl Iterator<Item = &Path> {
    let cameras = config.cameras.iter().map(|camera| &camera.password);
    let mqtt = config.mqtt.as_ref();
    let http = config.http.as_ref();
    let passwords = cameras.chain(mqtt.map(|mqtt| &mqtt.password)).chain(http.map(|http| &http.password));
    let passwords = passwords.flatten().chain(http.and_then(|http| Some(&http.viewer.as_ref()?.password)));
    let password_files =
        passwords.filter_map(|password| if let Password::File(file) = password { Some(file) } else { None });
    let keys = [mqtt.and_then(|mqtt| mqtt.tls.key.as_ref()), http.and_then(|http| Some(&http.tls.as_ref()?.key))];
    password_files.chain(keys.into_iter().flatten()).map(PathBuf::as_path)
}

fn check_path(path: &Path, running: &Config, secrets: &[&Path]) -> Result<(), String> {
    // Links are followed as far as the path exists. What is outside gets one answer whether it exists or not.
    let resolve = |path: &Path| {
        let (real, rest) =
            path.ancestors().find_map(|known| Some((known.canonicalize().ok()?, path.strip_prefix(known).ok()?)))?;
        rest.components()
            .all(|part| matches!(part, Component::Normal(_)))
            .then(|| real.components().chain(rest.components()).collect::<PathBuf>())
    };
    let real =
        resolve(path).filter(|real| resolve(&running.node.state_dir).is_some_and(|state| real.starts_with(state)));
    let shown = Source::File(path.into());
    let real = real.ok_or_else(|| format!("{shown} is outside the state folder"))?;
    if secrets.iter().any(|file| resolve(file).as_ref() == Some(&real))
        || real.extension().is_some_and(|extension| RECORD_EXTENSIONS.iter().any(|record| extension == *record))
    {
        return Err(format!("{shown} may hold a secret, so a command cannot name it"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOSED: &str = "[node]\nid = 'n'\nstate_dir = 'state'\n\
        [http]\npassword = { file = 'state/page' }\ntls = { certificate = 'page.pem', key = 'state/page.key' }\n\
        [mqtt]\nurl = 'mqtts://broker'\nusername = 'n'\npassword = { file = 'state/login' }\ncommands = ['apply_config']\n";
    const OPEN: &str = "[model]\npath = 'parts.onnx'\n\
        [[camera]]\nname = 'a'\nsource = 'rtsp://one/main'\nusername = 'u'\npassword = { credential = 'cameras' }\n\
        [[camera]]\nname = 'b'\nsource = 'gst:videotestsrc'\n";

    fn vet(sent: &str) -> Result<Config, String> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("state")).unwrap();
        std::os::unix::fs::symlink(folder.path(), folder.path().join("state/link")).unwrap();
        let text = format!("{CLOSED}{OPEN}");
        let running = Config::parse(&text, folder.path()).unwrap();
        let file = folder.path().join("linewatch.toml");
        vet_config(sent, &text, &running, &file).map(|(_, config)| config)
    }

    #[test]
    fn the_file_itself_and_the_password_of_a_camera_removed_earlier_stay_secret() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("site.conf");
        let text = "[node]\nstate_dir = '.'\n[model]\npath = 'a.onnx'\n";
        let camera = "[[camera]]\nname = 'a'\nsource = 'rtsp://u@one'\npassword = { file = 'camera' }\n";
        std::fs::write(&file, format!("{text}{camera}")).unwrap();
        let running = Config::parse(text, folder.path()).unwrap();
        let vet = |labels: &str| vet_config(&format!("{text}labels = '{labels}'"), text, &running, &file);
        vet("names.txt").unwrap();
        for secret in ["site.conf", "camera"] {
            assert!(vet(secret).unwrap_err().contains("may hold a secret"), "{secret}");
        }
    }

    #[test]
    fn tuning_passes_and_tables_left_out_are_kept() {
        let config = vet(&OPEN.replace("parts.onnx", "state/new.onnx").replace("/main", "/sub")).unwrap();
        assert_eq!((config.node.id.as_str(), config.mqtt.unwrap().brokers[0].host.as_str()), ("n", "broker"));
        vet(&format!("{CLOSED}detections = {{ mode = 'off' }}\n{OPEN}")).unwrap();
        vet(&OPEN.replace("gst:videotestsrc", "srt://two:9000")).unwrap();
        vet(&OPEN.replace("gst:videotestsrc", "rtmp://two/live/key")).unwrap();
        vet(&OPEN.replace("one", "two").replace("{ credential = 'cameras' }", "'its own'")).unwrap();
    }

    #[test]
    fn cameras_stay_unless_the_text_has_a_list_of_them() {
        let model = "[model]\npath = 'parts.onnx'\nscore = 0.4\n";
        let cameras = |list: &str| vet(&format!("{list}\n{model}")).unwrap().cameras.len();
        assert_eq!(["", "camera = []", "[[camera]]\nname = 'c'\nsource = 'csi://0'"].map(cameras), [2, 0, 1]);
    }

    #[test]
    fn detections_can_be_changed_without_repeating_the_login() {
        for table in ["[mqtt.detections]\nmax_per_s = 2", "[mqtt]\ndetections = { max_per_s = 2 }"] {
            let config = vet(&format!("{OPEN}{table}")).unwrap();
            let mqtt = config.mqtt.unwrap();
            assert_eq!(
                (mqtt.detections.max_per_s, mqtt.username.as_deref(), config.cameras.len()),
                (Some(2.0), Some("n"), 2)
            );
        }
    }

    #[test]
    fn of_the_devices_only_a_video_device_that_the_kernel_lists_may_be_named() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        for folder in ["dev/v4l/by-path", "dev/shm", "sys/class/video4linux/video1", "sys/class/video4linux/radio0"] {
            std::fs::create_dir_all(root.join(folder)).unwrap();
        }
        for device in ["video1", "video2", "radio0", "sda"] {
            std::fs::write(root.join("dev").join(device), "").unwrap();
        }
        for (link, to) in
            [("v4l/by-path/usb-0:2", "../../video1"), ("v4l/by-path/disk", "../../sda"), ("shm/camera", "../video1")]
        {
            std::os::unix::fs::symlink(to, root.join("dev").join(link)).unwrap();
        }
        let is_attached = |name: &str| is_attached_camera(&Path::new("/dev").join(name), root);
        assert!(is_attached("video1") && is_attached("v4l/by-path/usb-0:2"));
        for name in ["video0", "video2", "radio0", "sda", "v4l/by-path/disk", "shm/camera", "shm/../video1", "..", ""] {
            assert!(!is_attached(name), "{name}");
        }
    }

    #[test]
    fn each_limit_is_named() {
        for (from, to, expected) in [
            ("videotestsrc", "videotestsrc ! videoflip", "raw pipeline"),
            ("gst:videotestsrc", " GsT:filesrc", "raw pipeline"),
            ("gst:videotestsrc", "FILE:///clip%2emp4", "outside the state folder"),
            ("gst:videotestsrc", "udp://239.1.1.1:5000", "cannot open a port"),
            ("gst:videotestsrc", "srt://:9000", "cannot open a port"),
            ("gst:videotestsrc", "srt://one:9000?mode=caller&mode=%6cistener", "cannot open a port"),
            ("gst:videotestsrc'", "srt://one:9000'\npassword = { credential = 'cameras' }", "another host"),
            ("rtsp://one", "rtmp://one/live", "another host"),
            ("gst:videotestsrc", "clip.mp4", "outside the state folder"),
            ("gst:videotestsrc", "v4l2://clip.mp4", "outside the state folder"),
            ("gst:videotestsrc", "v4l2:///dev/null", "not a camera that is attached"),
            ("gst:videotestsrc", "/dev/v4l/../null", "not a camera that is attached"),
            ("gst:videotestsrc", "/dev/null", "outside the state folder"),
            ("parts.onnx", "state/../other.onnx", "outside the state folder"),
            ("parts.onnx", "state/absent/../../other.onnx", "outside the state folder"),
            ("parts.onnx", "state/link/other.onnx", "outside the state folder"),
            ("parts.onnx", "state-2/other.onnx", "outside the state folder"),
            ("[model]", "[model]\nlabels = 'names.txt'", "outside the state folder"),
            ("[model]", "[model]\nlabels = 'state/login'", "may hold a secret"),
            ("[model]", "[model]\nlabels = 'state/page'", "may hold a secret"),
            ("[model]", "[model]\nlabels = 'state/page.key'", "may hold a secret"),
            ("[model]", "[model]\nlabels = 'state/last-good.json'", "may hold a secret"),
            ("[model]", "[model]\nonnxruntime_library = 'state/a.so'", "onnxruntime_library"),
            ("[model]", "[models.b]\npath = 'b.onnx'\n[model]", "outside the state folder"),
            ("[model]", "[models.b]\npath = 'state/b.part'\n[model]", "cannot name it"),
            (
                "[model]",
                "[models.b]\npath = 'state/b'\nonnxruntime_library = 'state/a.so'\n[model]",
                "onnxruntime_library",
            ),
            ("[model]", "[power]\nmode = 'MAXN'\n[model]", "set_power_mode"),
            ("{ file = 'state/login' }", "'a guess'", "cannot carry the password of [mqtt]"),
            ("{ file = 'state/page' }", "'a guess'", "cannot carry the password of [http]"),
            ("rtsp://one", "rtsp://two", "another host"),
            ("rtsp://one", "rtsp://one:8554", "another host"),
            ("{ credential = 'cameras' }", "{ file = 'state/login' }", "another host"),
            ("mqtts://broker", "mqtts://other", "only `detections`"),
            ("commands = [", "tls = { ca = 'state/ca.pem' }\ncommands = [", "only `detections`"),
            ("'apply_config'", "'apply_config', 'reboot'", "only `detections`"),
            ("id = 'n'", "id = 'm'", "[node] cannot be changed"),
            ("[model]", "[model]\nscore = 7", "score"),
        ] {
            let error = vet(&format!("{CLOSED}{OPEN}").replace(from, to)).unwrap_err();
            assert!(error.contains(expected), "{to}: {error}");
        }
    }
}
