use serde_json::json;

use super::*;

const SITE: &str = r#"# Cell 7
[node]
id = "cell-7"

[mqtt]
url = "mqtt://broker"
username = "cell-7"
password = "hunter2"

[[camera]]
name = "belt"   # the infeed
source = "rtsp://admin:hunter2@one/main"
fps = 15.0

[[camera.line]]
name = "gate"
points = [[0.5, 0], [0.5, 1]]   # keep clear of the guard

[[camera.zone]]
name = "bin"
points = [[0, 0], [1, 0], [1, 1]]

[model] # ours
path = "parts.onnx"

[[camera.line]]
name = "exit"
points = [[0.9, 0], [0.9, 1]]

[[camera]]
name = "roof"
source = "rtsp://two:554"
username = "admin"
password = "hunter2"   # was hunter1
mask = [{ points = [[0, 0], [1, 0], [1, 1]] }]
"#;

fn site() -> Tree {
    parse(SITE).unwrap()
}

fn patched(tree: &Tree, patch: &str) -> Result<Tree, String> {
    patch::parse(patch).and_then(|patch| patch::apply(tree, &patch)).map_err(|error| error.to_string())
}

fn changes_of(patch: &str) -> Vec<String> {
    diff::changes(&site(), &patched(&site(), patch).unwrap())
}

#[test]
fn a_patch_changes_what_it_names_and_nothing_else() {
    let tree = patched(&site(), "model.score = 0.4\n[[camera]]\nname = 'belt'\nfps = 5").unwrap();
    let expected = SITE.replace("15.0", "5").replace("\"parts.onnx\"\n", "\"parts.onnx\"\nscore = 0.4\n");
    assert_eq!(rewrite(SITE, &tree).unwrap(), expected);
    assert_eq!(diff::changes(&site(), &tree), ["camera[belt].fps: 15 -> 5", "model.score: not set -> 0.4"]);
}

#[test]
fn each_form_of_patch_has_its_effect() {
    let belt = "[[camera]]\nname = 'belt'\n";
    for (patch, expected) in [
        (format!("{belt}unset = 'fps'"), &["camera[belt].fps: 15 -> not set"][..]),
        (format!("{belt}fps = 15"), &[]),
        (format!("{belt}remove = true"), &["camera[belt] removed"]),
        (format!("{belt}rename = 'infeed'"), &["camera[infeed] added", "camera[belt] removed"]),
        (format!("{belt}line = []"), &["camera[belt].line[exit] removed", "camera[belt].line[gate] removed"]),
        (format!("{belt}[[camera.line]]\nname = 'new'\npoints = [[0, 0], [1, 1]]"), &["camera[belt].line[new] added"]),
        (format!("{belt}[camera.line]\nname = 'exit'\nremove = true"), &["camera[belt].line[exit] removed"]),
        (format!("{belt}scores = {{ unset = 0.5 }}"), &["camera[belt].scores.unset: not set -> 0.5"]),
        ("[camera]\nname = '*'\nfps = 2".into(), &["camera[belt].fps: 15 -> 2", "camera[roof].fps: not set -> 2"]),
        ("[[camera]]\nname = 'dock'\nadd = true\nsource = 'csi://0'".into(), &["camera[dock] added"]),
        ("[[camera]]\nname = 'roof'\nmask = [{ points = [[0, 0], [1, 0], [1, 1]] }]".into(), &[]),
        ("[[camera]]\nname = 'roof'\npassword = 'other'".into(), &["camera[roof].password changed"]),
        ("\u{feff}[mqtt.detections]\r\nmode = 'off'\r\n".into(), &["mqtt.detections.mode: not set -> \"off\""]),
        ("[model]\nremove = true".into(), &["model removed"]),
    ] {
        assert_eq!(changes_of(&patch), expected, "{patch}");
    }
}

#[test]
fn a_bad_patch_is_refused_by_name() {
    for (patch, expected) in [
        ("[[camera]]\nname = 'blet'\nfps = 2", "no camera named \"blet\": did you mean \"belt\"?"),
        ("[[camera]]\nname = 'yard'\nsource = 'csi://0'", "no camera named \"yard\". To add one"),
        ("[[camera]]\nname = 'yard'\nremove = true", "no camera named \"yard\""),
        ("[[camera]]\nname = '*'\n[[camera.line]]\nname = 'gate'\nsnapshot = true", "\"gate\" in camera[roof]"),
        ("[[camera]]\nname = 'belt'\nadd = true", "the name is taken"),
        ("[[camera]]\nname = 'belt'\nremove = 'yes'", "true or false"),
        ("[[camera]]\nfps = 2", "needs its `name`"),
        ("camera = [1]", "takes tables"),
        ("[model]\nscore = 0,4", "line 2 is not valid TOML"),
        ("[model]\nunset = [1]", "names of keys"),
        ("# nothing", "empty"),
        ("[mqtt]\npassword = 'hunter2'", "only `detections`"),
        ("[mqtt]\nunset = 'username'", "only `detections`"),
        ("unset = ['node']", "[node] cannot be changed"),
        ("[http]", "[http] cannot be changed"),
        ("score = 0.4", "[score] cannot be changed"),
    ] {
        let error = patched(&site(), patch).unwrap_err();
        assert!(error.contains(expected) && !error.contains("hunter2"), "{patch}: {error}");
    }
    let many = (0..1000).map(|index| format!("[[camera]]\nname = '{index}'\nadd = true\n")).collect::<String>();
    assert!(patched(&site(), &many).unwrap_err().contains("too many"));
    assert!(patched(&site(), &many.repeat(3)).unwrap_err().contains("64 KiB"));
}

#[test]
fn what_is_read_back_has_no_secret_and_can_be_sent_again() {
    let shown = render(&secrets::hide(&site()));
    assert!(!shown.contains("hunter") && shown.contains("source = \"rtsp://one (hidden)\""), "{shown}");
    let restored = |text: &str| {
        let mut tree = parse(text).unwrap();
        secrets::restore(&mut tree, &site()).map(|()| tree).map_err(|error| error.to_string())
    };
    assert_eq!(restored(&shown).unwrap()["camera"], site()["camera"]);
    assert_eq!(
        restored(&shown.replace("belt", "infeed")).unwrap()["camera"][0]["source"],
        site()["camera"][0]["source"]
    );
    for (from, to) in [("rtsp://one", "rtsp://other"), ("rtsp://two:554", "rtsp://two:555")] {
        assert!(restored(&shown.replace(from, to)).unwrap_err().contains("another host"), "{to}");
    }
    assert_eq!(checksum(&site()), checksum(&parse(&SITE.replace("hunter2", "other").replace("cell-7", "x")).unwrap()));
    assert_ne!(checksum(&site()), checksum(&parse(&SITE.replace("15.0", "14")).unwrap()));
}

#[test]
fn a_password_does_not_follow_its_camera_to_another_host() {
    let check = |keys: &str| {
        let patch = patch::parse(&format!("[[camera]]\nname = 'roof'\n{keys}")).unwrap();
        let [new, shown] = [site(), secrets::hide(&site())].map(|tree| patch::apply(&tree, &patch).unwrap());
        secrets::check_hosts(&new, &shown, &[&site()]).is_ok()
    };
    assert!(check("source = 'rtsp://two:554/sub'") && check("rename = 'top'"));
    assert!(check("source = 'rtsp://three'\npassword = 'its own'"));
    assert!(!check("source = 'rtsp://three'") && !check("source = 'rtsp://three'\nrename = 'top'"));
    let guess = "source = 'rtsp://three'\n[[camera]]\nname = 'belt'\npassword = 'hunter2'";
    assert!(!check(guess), "a dry run would confirm a guess");
}

#[test]
fn two_changes_of_one_setting_are_a_conflict_that_shows_no_secret() {
    let conflicts = |ours: &str, theirs: &str| {
        let [ours, theirs] = [ours, theirs].map(|keys| patched(&site(), &format!("[[camera]]\nname = 'roof'\n{keys}")));
        merge::merge(&site(), &ours.unwrap(), &theirs.unwrap()).err().unwrap_or_default()
    };
    let conflict = merge::Conflict { place: "camera[roof].fps".into(), ours: "2".into(), theirs: "3".into() };
    assert_eq!(conflicts("fps = 2", "fps = 3"), [conflict]);
    assert_eq!(conflicts("fps = 2", "fps = 2.0"), []);
    assert_eq!(conflicts("fps = 2", "remove = true")[0].place, "camera[roof]");
    assert!(!format!("{:?}", conflicts("password = 'hunter3'", "password = 'hunter4'")).contains("hunter"));
}

/// A patch that applies to `tree`, and touches only rules whose names begin with `side`, and the key `own_key`.
fn random_patch(random: &mut fastrand::Rng, tree: &Tree, side: &str, own_key: &str) -> String {
    let cameras = items(tree.get("camera"));
    let camera = &cameras[random.usize(..2)];
    let list = random.choice(["line", "zone", "mask"]).unwrap();
    let head = format!("[[camera]]\nname = {}\n", camera["name"]);
    let own: Vec<_> =
        items(camera.get(list)).iter().filter_map(name_of).filter(|name| name.starts_with(side)).collect();
    let fresh = json!(format!("{side}{}{}", random.choice(["\"", "é ", "]\\", "'='"]).unwrap(), random.u32(..)));
    let rule = |name: &Value| format!("{head}[[camera.{list}]]\nname = {name}\n");
    match (random.u8(..7), random.choice(own).map(Value::from)) {
        (0, Some(name)) => format!("{}remove = true", rule(&name)),
        (1, Some(name)) => format!("{}rename = {fresh}", rule(&name)),
        (2, Some(name)) => format!("{}labels = ['{}']", rule(&name), random.u8(..)),
        (3, _) => format!("{head}{own_key} = {}", random.u8(1..)),
        (4, _) => format!("{head}unset = '{own_key}'"),
        (5, _) => format!("[[camera]]\nname = {fresh}\nadd = true\nsource = 'csi://0'\nscores = {{ a = 0.5 }}"),
        _ => format!("{}points = [[0, 0], [1, {}]]", rule(&fresh), random.f32()),
    }
}

#[test]
fn any_run_of_patches_reads_back_with_its_comments_and_merges_with_another() {
    for seed in 0..6 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut both = site();
        let [ours, theirs] = [("ours", "fps"), ("theirs", "priority")].map(|(side, own_key)| {
            let mut text = SITE.to_owned();
            for _ in 0..15 {
                let before = parse(&text).unwrap();
                let patch = random_patch(&mut random, &before, side, own_key);
                let after = patched(&before, &patch).unwrap();
                assert_eq!(diff::changes(&before, &after).is_empty(), before == after, "{patch}");
                both = patched(&both, &patch).unwrap();
                text = rewrite(&text, &after).unwrap_or_else(|| panic!("{patch}\non\n{text}"));
                assert_eq!(parse(&render(&after)), Some(after));
            }
            for comment in ["# Cell 7", "# the infeed", "# keep clear", "# ours", "# was hunter1"] {
                assert_eq!(text.matches(comment).count(), 1, "{comment} in {text}");
            }
            assert_eq!(parse(&rewrite(&text, &site()).unwrap()), Some(site()));
            parse(&text).unwrap()
        });
        let differences = diff::changes(&merge::merge(&site(), &ours, &theirs).unwrap(), &both);
        assert!(differences.iter().all(|change| change.ends_with("reordered")), "seed {seed}: {differences:?}");
        assert_eq!(merge::merge(&ours, &ours, &site()).unwrap(), site());
    }
}

#[test]
fn every_layout_that_the_reader_takes_can_be_patched() {
    let patch = "[[camera]]\nname = 'a'\nfps = 2\n[[camera.line]]\nname = 'l'\npoints = [[0, 0], [1, 1]]\n\
        [[camera]]\nname = 'b'\nadd = true\nsource = 'csi://1'\n[models.m]\nremove = true";
    for text in [
        "[camera]\nname = 'a'\nsource = 'csi://0'\n[models.m]\npath = 'm.onnx'",
        "camera = [{ name = 'a', source = 'csi://0', line = [] }]\nmodels.m.path = 'm.onnx'",
        "camera = { name = 'a', source = 'csi://0' }\nmodels = { m = { path = 'm.onnx' } }",
        "[[camera]]\nname = 'a'\nsource = 'csi://0'\nline = []\nzone = []",
    ] {
        let tree = patched(&parse(text).unwrap(), patch).unwrap();
        assert!(rewrite(text, &tree).is_some(), "{text}");
    }
}

#[test]
fn a_mangled_patch_never_panics_or_changes_a_closed_table() {
    let mut random = fastrand::Rng::with_seed(2);
    let patch = "unset = ['health']\n[mqtt.detections]\nmode = 'off'\n[[camera]]\nname = '*'\nline = [{ name = '*', remove = true }]";
    for _ in 0..1000 {
        let mut text: Vec<char> = patch.chars().collect();
        let at = random.usize(..text.len());
        text.splice(
            at..(at + random.usize(..12)).min(patch.len()),
            random.choice(['[', ']', '.', '\'', '=', '1', '\n']),
        );
        if let Ok(tree) = patched(&site(), &String::from_iter(text)) {
            assert_eq!(fixed(&tree), fixed(&site()));
            diff::changes(&site(), &tree);
            rewrite(SITE, &tree);
        }
    }
}
