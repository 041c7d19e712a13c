//! No message repeats a secret, however the text around it is mistyped.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

use std::path::Path;

use fastrand::Rng;
use linewatch_core::config::Config;
use linewatch_core::config::camera::Source;
use linewatch_core::config::mqtt::Broker;
use linewatch_core::config::remote::vet_config;
use linewatch_core::redact;

/// One character that stands for the secret while the text is mistyped, so that the secret itself stays whole.
const PLACE: &str = "§";
const SECRETS: [&str; 4] = ["zq7kx", "zq7/kx9", "zq7@kx9!", "zq7 kx9"];
const SOURCES: [&str; 7] = [
    "rtsp://admin:§@10.0.0.5:554/live",
    "rtsps://admin:§@camera.example/live",
    "http://camera.example:80/video?user=admin&key=§",
    "rtsp://10.0.0.5:554/live/§/main",
    "gst:rtspsrc location=rtsp://admin:§@10.0.0.5/live ! queue",
    "gst:souphttpsrc user-id=admin user-pw=§ ! queue",
    "gige://admin:§@10.0.0.5",
];
const URLS: [&str; 3] = [
    "mqtts://node:§@broker.example:8883",
    "https://site:§@files.example/parts.onnx",
    "https://files.example/parts.onnx?token=§",
];
const SETTINGS: [&str; 7] = [
    "[[camera]]\nname = \"a\"\nsource = \"rtsp://cam\"\nusername = \"u\"\npassword = \"§\"\nfps = 5\n",
    "[[camera]]\nname = \"\"\"a\"\"\"\npassword = '§'\nusername = 'u'\nsource = 'rtsp://cam'\n",
    "[[camera]]\nname = \"a\"\nsource = \"a.mp4\"\nfps = 0 # the login is §\n",
    "[mqtt]\nurl = \"mqtt://broker\"\nusername = \"u\"\npassword = \"§\"\n",
    "[http]\nlisten = \"0.0.0.0:80\"\npassword = \"§\"\n",
    "[[camera]]\nname = \"a\"\nsource = \"\"\"gst:souphttpsrc\n  user-pw=§ ! queue\"\"\"\n",
    "[models]\nb = { path = \"b.onnx\", password = \"§\" }\n",
];
const MODEL: &str = "[model]\npath = 'builtin:conveyor'\n";

/// Drops, doubles, swaps, replaces or adds one character, and then puts the secret in its place.
fn mistype(template: &str, random: &mut Rng) -> String {
    let mut text: Vec<char> = template.chars().collect();
    let stray = random.choice(":;/\\@?&=!#.,'\"“<[{ \nx".chars().collect::<Vec<_>>()).unwrap();
    let at = random.usize(..text.len() - 1);
    match random.u8(..6) {
        0 | 1 => drop(text.remove(at)),
        2 => text.insert(at, text[at]),
        3 if !PLACE.contains([text[at], text[at + 1]]) => text.swap(at, at + 1),
        4 => text[at] = stray,
        _ => text.insert(at, stray),
    }
    String::from_iter(text).replace(PLACE, random.choice(SECRETS).unwrap())
}

#[track_caller]
fn assert_hidden(message: &str, written: &str) {
    let lower = message.to_lowercase();
    assert!(!lower.contains("zq7") && !lower.contains("kx"), "{written}\n--- gives ---\n{message}");
}

/// A secret that the mistake has made into the host's name is one, for all that anything can tell.
fn names_it_as_host(text: &str) -> bool {
    let is_secret = |origin: &str| origin.contains("zq7") || origin.contains("kx");
    matches!(text.parse(), Ok(Source::Rtsp(url) | Source::Http(url)) if is_secret(&url.origin))
}

/// Checks the mistakes, or else the configuration as the support archive has it, and then the reply to a command.
fn check_configuration(text: &str) {
    let folder = Path::new("/etc/linewatch");
    match Config::parse(text, folder) {
        Ok(config) => assert_hidden(&format!("{config:#?}"), text),
        Err(error) => assert_hidden(&format!("{error} {error:?}"), text),
    }
    let running = Config::parse(MODEL, folder).unwrap();
    if let Err(refusal) = vet_config(text, MODEL, &running, &folder.join("absent.toml")) {
        assert_hidden(&refusal, text);
    }
}

#[test]
fn a_mistyped_source_or_url_is_never_shown_with_its_secret() {
    let mut random = Rng::with_seed(14);
    for template in SOURCES.iter().chain(&URLS) {
        for _ in 0..1500 {
            let text = mistype(template, &mut random);
            if !names_it_as_host(&text) {
                let shown =
                    format!("{:?} {:?} {}", text.parse::<Source>(), text.parse::<Broker>(), redact::value(&text));
                assert_hidden(&shown, &text);
            }
        }
    }
}

#[test]
fn a_mistyped_url_in_a_configuration_is_never_shown_with_its_secret() {
    let mut random = Rng::with_seed(15);
    let camera = format!("{MODEL}[[camera]]\nname = 'a'\n");
    let sources = SOURCES.map(|source| (format!("{camera}source"), source));
    let urls = [
        (format!("{MODEL}[mqtt]\nurl"), URLS[0]),
        ("[model]\npath".into(), URLS[1]),
        (format!("{MODEL}labels"), URLS[2]),
    ];
    for (start, template) in sources.iter().chain(&urls) {
        for _ in 0..25 {
            let value = mistype(template, &mut random);
            if !names_it_as_host(&value) {
                check_configuration(&format!("{start} = \"{value}\"\n"));
            }
        }
    }
}

#[test]
fn a_url_under_the_wrong_key_is_not_shown_with_its_secret() {
    let url = SOURCES[0].replace(PLACE, SECRETS[0]);
    for key in ["name", "fps", "transport", "model", "classifier", "uri"] {
        check_configuration(&format!("{MODEL}[[camera]]\nsource = 'rtsp://cam'\n{key} = '{url}'\n"));
        check_configuration(&format!("{MODEL}[[camera]]\nname = 'a'\nsource = 'rtsp://cam'\n{key} = '{url}'\n"));
    }
    for rest in ["device = 'URL'", "family = 'URL'", "[http]\nlisten = 'URL'", "[http]\nhosts = 'URL'", "'URL' = 1"] {
        check_configuration(&format!("{MODEL}{}\n", rest.replace("URL", &url)));
    }
}

#[test]
fn mistyped_settings_around_a_password_never_show_it() {
    let mut random = Rng::with_seed(16);
    for template in SETTINGS {
        for _ in 0..60 {
            check_configuration(&format!("{MODEL}{}", mistype(template, &mut random)));
        }
    }
}
