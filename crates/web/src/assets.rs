//! The page's files, which are inside the program.

macro_rules! files {
    ($($name:literal,)+) => {
        &[$(($name, include_str!(concat!("../page/", $name))),)+]
    };
}

const FILES: &[(&str, &str)] = files![
    "action.js",
    "address.js",
    "api.js",
    "app.js",
    "attention.js",
    "dom.js",
    "events/view.js",
    "events/viewer.js",
    "events/wording.js",
    "icon.svg",
    "index.html",
    "live/camera.js",
    "live/inspections.js",
    "live/view.js",
    "overlay.js",
    "picture.js",
    "production/figures.js",
    "production/report.js",
    "production/view.js",
    "setup/camera-forms.js",
    "setup/camera.js",
    "setup/drawing.js",
    "setup/editing.js",
    "setup/fields.js",
    "setup/form.js",
    "setup/inspect.js",
    "setup/limits.js",
    "setup/patch.js",
    "setup/rule-forms.js",
    "setup/tables.js",
    "setup/teach.js",
    "setup/upload.js",
    "setup/view.js",
    "sign-in.html",
    "sign-in.js",
    "style.css",
    "system/charts.js",
    "system/plc.js",
    "system/support.js",
    "system/tiles.js",
    "system/view.js",
    "text.js",
];

/// Each file's address, content type and text. A page's address has no extension.
pub fn all() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    FILES.iter().map(|&(name, text)| {
        let (address, kind) = match name.rsplit_once('.').unwrap_or_default() {
            ("index", "html") => ("", "text/html; charset=utf-8"),
            (page, "html") => (page, "text/html; charset=utf-8"),
            (_, "css") => (name, "text/css; charset=utf-8"),
            (_, "svg") => (name, "image/svg+xml"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        (format!("/{address}"), kind, text)
    })
}
