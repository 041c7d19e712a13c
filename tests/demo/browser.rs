//! Headless Chromium, driven through its DevTools pipe.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use base64::Engine;
use linewatch_tests::{files, wait};
use rustix::process::{Pid, Signal, geteuid, kill_process_group};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --remote-debugging-pipe";

const AXE: &str = "tools/eslint/node_modules/axe-core/axe.min.js";
const SERIOUS_FAULTS: &str = "axe.run({ resultTypes: ['violations'] }).then(({ violations }) => violations
    .filter((it) => ['serious', 'critical'].includes(it.impact)).map((it) => `${it.id}: ${it.nodes[0].html}`))";
/// The elements that reach past the window, or whose contents reach past them.
const CUT_OFF: &str = "[...document.querySelectorAll('body *')]
    .filter((it) => it.checkVisibility() && !it.matches('input, select, option, .thumbnail, .outcome:empty'))
    .filter((it) => it.getBoundingClientRect().right > innerWidth + 1
        || (it.clientWidth > 0 && it.scrollWidth > it.clientWidth + 1))
    .map((it) => it.outerHTML.slice(0, 80))";
/// Lets the mouse reach only the element that `find` gives, until `aim` is aborted.
const STOP_STRAY_CLICKS: &str = "(find) => {
    window.aim = Object.assign(new AbortController(), { hasMissed: true });
    const check = (event) => {
        if (find()?.contains(event.target)) return event.type == 'click' && (aim.hasMissed = false, aim.abort());
        event.preventDefault();
        event.stopImmediatePropagation();
    };
    for (const kind of ['pointerdown', 'click']) addEventListener(kind, check, { capture: true, signal: aim.signal });
}";

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    last_id: u64,
    session: Option<Value>,
    /// Console errors, exceptions, dialogs and requests that left the page's origin.
    pub complaints: Vec<Value>,
    origin: String,
    _profile: TempDir,
}

impl Browser {
    /// Opens the page on this loopback port, or says that the test is skipped if there is no Chromium.
    pub fn open(port: u16) -> Option<Self> {
        Self::open_at(port, "")
    }

    /// The same, at a view's address such as `#/events`.
    pub fn open_at(port: u16, address: &str) -> Option<Self> {
        let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let mut programs =
            ["chromium", "google-chrome"].iter().flat_map(|name| folders.iter().map(move |it| it.join(name)));
        let Some(program) = programs.find(|program| program.is_file()) else {
            files::skip("chromium is not on PATH");
            return None;
        };
        let profile = TempDir::new().unwrap();
        // Chromium reads commands from descriptor 3 and answers on 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(program)
            .args(FLAGS.split_whitespace())
            .args(geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg("about:blank")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, messages) = channel();
        std::thread::spawn(move || {
            let mut parsed = output.split(0).map_while(|bytes| serde_json::from_slice(&bytes.ok()?).ok());
            parsed.try_for_each(|message| sender.send(message))
        });
        let origin = format!("http://127.0.0.1:{port}/");
        let mut browser =
            Self { process, messages, last_id: 0, session: None, complaints: Vec::new(), origin, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        let mut attached = browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}));
        browser.session = Some(attached["sessionId"].take());
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(1366, 960);
        browser.call("Page.navigate", json!({"url": format!("{}{address}", browser.origin)}));
        Some(browser)
    }

    /// Opens the page as a bookmark does that has the password in its address.
    pub fn open_with_login(&mut self, password: &str, address: &str) {
        let url = format!("{}{address}", self.origin.replace("//", &format!("//anyone:{password}@")));
        self.call("Page.navigate", json!({ "url": url }));
    }

    /// Lets `change`, a script, alter the `health` of each state that the page gets from here on.
    pub fn alter_health(&mut self, change: &str) {
        self.evaluate(&format!(
            "window.realFetch ??= fetch; window.fetch = async (address, options) => {{
                const answer = await realFetch(address, options);
                if (!String(address).includes('api/state')) return answer;
                const state = await answer.json(); const {{ health }} = state; {change};
                return Response.json(state) }}"
        ));
    }

    /// Clicks a link, and gives the name and the text of the file that is saved.
    #[track_caller]
    pub fn download(&mut self, selector: &str) -> (String, String) {
        let folder = TempDir::new().unwrap();
        self.call("Page.setDownloadBehavior", json!({"behavior": "allow", "downloadPath": folder.path()}));
        self.click(selector);
        wait::until("the download", || {
            let file = std::fs::read_dir(&folder).ok()?.next()?.ok()?;
            let name = file.file_name().into_string().ok()?;
            let is_whole = !name.starts_with('.') && !name.ends_with(".crdownload");
            Some((name, std::fs::read_to_string(file.path()).ok().filter(|text| is_whole && !text.is_empty())?))
        })
    }

    #[track_caller]
    pub fn choose_file(&mut self, selector: &str, file: &Path) {
        self.place(selector, [0.5, 0.5]);
        let found =
            self.call("Runtime.evaluate", json!({"expression": format!("document.querySelector({selector:?})")}));
        self.call("DOM.setFileInputFiles", json!({"files": [file], "objectId": found["result"]["objectId"]}));
    }

    /// Gives a control a value, as picking or typing it would.
    #[track_caller]
    pub fn set(&mut self, selector: &str, value: &str) {
        self.place(selector, [0.5, 0.5]);
        self.evaluate(&format!(
            "Object.assign(document.querySelector({selector:?}), {{ value: {value:?} }})
                .dispatchEvent(new Event('input', {{ bubbles: true }}))"
        ));
    }

    /// Forgets the requests that failed, as they must while the node is down or refuses the login.
    pub fn forget_failed_requests(&mut self) {
        self.complaints.retain(|complaint| complaint["params"]["entry"]["source"] != "network");
    }

    pub fn resize(&mut self, width: u32, height: u32) {
        let metrics = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", metrics);
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"].take()
    }

    /// Waits until `script` gives something other than nothing, `false` or an exception.
    #[track_caller]
    pub fn wait_for(&mut self, script: &str) -> Value {
        let is_something = |value: &Value| !matches!(value, Value::Null | Value::Bool(false) | Value::Object(_));
        let value = wait::poll(|| Some(self.evaluate(script)).filter(is_something));
        value.unwrap_or_else(|| {
            let shown = self.evaluate("document.body.innerText");
            panic!("timed out waiting for {script}; the page shows {shown}, and complained of {:?}", self.complaints)
        })
    }

    /// The value of a script that gives a promise.
    pub fn resolve(&mut self, script: &str) -> Value {
        let parameters = json!({"expression": script, "returnByValue": true, "awaitPromise": true});
        let mut answer = self.call("Runtime.evaluate", parameters);
        assert!(answer["exceptionDetails"].is_null(), "{answer}");
        answer["result"]["value"].take()
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        self.wait_for(&format!("document.querySelector({selector:?}).textContent.includes({text:?})"));
    }

    /// Goes to a view's address, and waits until it shows `text`.
    #[track_caller]
    pub fn go(&mut self, address: &str, text: &str) {
        // The view before may show the same text.
        self.resolve(&format!(
            "new Promise((done) => {{ const before = location.href; location.hash = {address:?};
                location.href == before ? done() : addEventListener('hashchange', () => done(), {{ once: true }}) }})"
        ));
        self.wait_for_text("#view", text);
    }

    /// Where fractions of an element's width and height are in the window, once it shows.
    #[track_caller]
    fn place(&mut self, selector: &str, [x, y]: [f64; 2]) -> Value {
        self.place_of(&format!("document.querySelector({selector:?})"), [x, y])
    }

    /// The same for the element that a script gives.
    #[track_caller]
    fn place_of(&mut self, element: &str, [x, y]: [f64; 2]) -> Value {
        self.wait_for(&format!(
            "{{ const it = {element}; it.scrollIntoView({{block: 'nearest'}});
                const box = it.getBoundingClientRect();
                box.width > 0 && [box.x + {x} * box.width, box.y + {y} * box.height] }}"
        ))
    }

    /// Drags a finger over an element.
    #[track_caller]
    pub fn swipe(&mut self, selector: &str, from: [f64; 2], to: [f64; 2]) {
        let [from, to] = [from, to].map(|at| self.place(selector, at)).map(|at| json!([{"x": at[0], "y": at[1]}]));
        for (kind, points) in [("touchStart", from), ("touchMove", to), ("touchEnd", json!([]))] {
            self.call("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": points}));
        }
    }

    pub fn press(&mut self, key: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call("Input.dispatchKeyEvent", json!({"type": kind, "key": key}));
        }
    }

    /// Asserts that nothing is cut off from a phone's width to a large screen's, and that axe finds no serious fault.
    #[track_caller]
    pub fn check_layout(&mut self, name: &str) {
        for (width, height) in [(390, 844), (820, 1180), (1920, 1080), (1366, 960)] {
            self.resize(width, height);
            self.wait_for(&format!("innerWidth == {width}"));
            assert_eq!(self.evaluate(CUT_OFF), json!([]), "{name} at {width}");
            self.screenshot(&format!("{name}-{width}"));
        }
        let Ok(axe) = std::fs::read_to_string(files::repository().join(AXE)) else {
            return files::skip("axe-core is not installed");
        };
        if self.evaluate("'axe' in window") == false {
            self.evaluate(&axe);
        }
        assert_eq!(self.resolve(SERIOUS_FAULTS), json!([]), "{name}");
    }

    /// Clicks with the mouse, at fractions of an element's width and height.
    #[track_caller]
    pub fn click_at(&mut self, selector: &str, x: f64, y: f64) {
        let place = self.place(selector, [x, y]);
        self.click_on(&place);
    }

    /// Clicks the first button that shows and has this text.
    #[track_caller]
    pub fn click_button(&mut self, text: &str) {
        let is_it = format!("(it) => it.textContent == {text:?} && it.checkVisibility()");
        self.click_element(&format!("[...document.querySelectorAll('button, summary')].find({is_it})"));
    }

    /// The page may move or replace an element after its place was read. Such a click is stopped, and made again.
    #[track_caller]
    fn click_element(&mut self, element: &str) {
        wait::until(&format!("a click to reach {element}"), || {
            let place = self.place_of(element, [0.5, 0.5]);
            self.evaluate(&format!("({STOP_STRAY_CLICKS})(() => {element})"));
            self.click_on(&place);
            // A click that has opened another page leaves no `aim`.
            (self.evaluate("window.aim?.abort() ?? window.aim?.hasMissed") != true).then_some(())
        });
    }

    fn click_on(&mut self, place: &Value) {
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": 1});
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    #[track_caller]
    pub fn click(&mut self, selector: &str) {
        self.click_element(&format!("document.querySelector({selector:?})"));
    }

    #[track_caller]
    pub fn type_into(&mut self, selector: &str, text: &str) {
        self.click(selector);
        self.call("Input.insertText", json!({"text": text}));
    }

    /// Saves a picture in the folder `LINEWATCH_SCREENSHOTS`, if that is set.
    pub fn screenshot(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("LINEWATCH_SCREENSHOTS") else { return };
        let picture = self.call("Page.captureScreenshot", json!({}));
        let png = base64::engine::general_purpose::STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
        std::fs::write(Path::new(&folder).join(format!("{name}.png")), png).unwrap();
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.process.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut message = self.messages.recv_timeout(wait::TIMEOUT).expect("Chromium does not answer");
            if message["id"] == self.last_id {
                return message["result"].take();
            }
            let details = &message["params"];
            let is_complaint = match message["method"].as_str().unwrap_or_default() {
                "Runtime.exceptionThrown" | "Page.javascriptDialogOpening" => true,
                "Runtime.consoleAPICalled" => details["type"] == "error",
                "Log.entryAdded" => details["entry"]["level"] == "error",
                "Network.requestWillBeSent" => {
                    let url = details["request"]["url"].as_str().unwrap();
                    let without_login = url.split_once('@').map(|(_, rest)| format!("http://{rest}"));
                    let is_own = |url: &str| url.starts_with(&self.origin);
                    !is_own(url) && !without_login.as_deref().is_some_and(is_own) && !url.starts_with("data:")
                }
                _ => false,
            };
            self.complaints.extend(is_complaint.then_some(message));
        }
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        let _ = self.process.wait();
    }
}
