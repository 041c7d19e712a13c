//! Passwords: where they come from, and a type that keeps them out of logs.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::text;

/// The longest password, in bytes. Cloud brokers take signed tokens of a few kilobytes.
const MAX_BYTES: u64 = 16 * 1024;

/// Text that must reach no log or payload. It has no `Display` or `Serialize`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    /// Wraps the text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text, for the one place that must send it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("<secret>")
    }
}

/// A `password` setting: `"text"`, `{ file = "path" }` or `{ credential = "name" }`.
///
/// It serialises as it was written, an inline password included, so that a configuration can be handed to the worker.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Password {
    /// A file that holds the password.
    File(PathBuf),
    /// The name of a systemd credential that holds the password.
    Credential(String),
    /// The password itself.
    #[serde(untagged, serialize_with = "serialize_exposed")]
    #[schemars(with = "String")]
    Inline(Secret),
}

/// Why a password could not be had. No variant holds any part of it.
#[derive(Debug, thiserror::Error)]
pub enum PasswordError {
    /// The file is missing, forbidden, too long or not text.
    #[error("cannot read the password file {}: {cause}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
    /// systemd passed no credentials to this process.
    #[error("the credential `{0}` is not available: add `LoadCredential={0}:FILE` to the service")]
    NoCredentials(String),
}

impl Password {
    /// The password now. A file is read at every call, so a new password needs no restart.
    pub fn read(&self) -> Result<Secret, PasswordError> {
        match self {
            Self::Inline(secret) => Ok(secret.clone()),
            Self::File(path) => read_file(path),
            Self::Credential(name) => {
                let folder = std::env::var_os("CREDENTIALS_DIRECTORY");
                read_file(&Path::new(&folder.ok_or_else(|| PasswordError::NoCredentials(name.clone()))?).join(name))
            }
        }
    }

    /// Makes a relative file name relative to `folder`, the configuration file's.
    pub fn anchor(&mut self, folder: &Path) {
        if let Self::File(path) = self {
            *path = folder.join(&*path);
        }
    }
}

/// Reads a certificate or a key, which must be a plain file of at most 4 MiB: above any bundle of authorities.
pub fn read_pem(path: &Path) -> Result<Vec<u8>, String> {
    let bytes = path.metadata().and_then(|file| match file.is_file() && file.len() <= 4 << 20 {
        true => std::fs::read(path),
        false => Err(io::Error::other("it is not a PEM file of at most 4 MiB")),
    });
    let bytes = bytes.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // OpenSSL passes over the notes between PEM blocks, which tools write in any code page.
    Ok(text::decode_lossy(&bytes).into_bytes())
}

/// Reads a password without the byte-order mark and the line ending that editors add.
fn read_file(path: &Path) -> Result<Secret, PasswordError> {
    let read = || {
        // Opening a pipe would block for ever.
        if !path.metadata()?.is_file() {
            return Err(io::Error::other("it is not a plain file"));
        }
        let mut bytes = Vec::new();
        if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other(format!("it is longer than {MAX_BYTES} bytes")));
        }
        let text = text::decode(&bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(Secret::new(text.trim_end_matches('\n')))
    };
    read().map_err(|cause| PasswordError::Unreadable { path: path.to_owned(), cause })
}

fn serialize_exposed<S: Serializer>(secret: &Secret, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(secret.expose())
}

impl<'de> Deserialize<'de> for Password {
    /// Goes through an untyped value because serde's own errors quote what they refuse.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde_json::Value;
        const FORMS: &str = r#"a password is "text" in quotes, { file = "path" } or { credential = "name" }"#;

        match Value::deserialize(deserializer)? {
            Value::String(text) if text.len() as u64 > MAX_BYTES => {
                Err(de::Error::custom(format!("a password has at most {MAX_BYTES} bytes")))
            }
            Value::String(text) => Ok(Self::Inline(Secret(text))),
            Value::Object(table) if table.len() == 1 => match (table.get("file"), table.get("credential")) {
                (Some(Value::String(path)), _) => Ok(Self::File(path.into())),
                (_, Some(Value::String(name))) if name.is_empty() || name.contains('/') => {
                    Err(de::Error::custom("a credential has a name, not a path"))
                }
                (_, Some(Value::String(name))) => Ok(Self::Credential(name.clone())),
                _ => Err(de::Error::custom(FORMS)),
            },
            _ => Err(de::Error::custom(FORMS)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_read_back_as_written_and_never_printed() {
        for json in [r#""hunter2""#, r#"{"file":"a/b"}"#, r#"{"credential":"mqtt"}"#] {
            let password: Password = serde_json::from_str(json).unwrap();
            assert_eq!(serde_json::to_string(&password).unwrap(), json);
            assert!(!format!("{password:?}").contains("hunter2"));
        }
    }

    #[test]
    fn a_wrong_form_is_refused_without_being_quoted() {
        for json in ["4711", r#"{"text":"4711"}"#, r#"["4711"]"#, r#"{"credential":"../4711"}"#] {
            let error = serde_json::from_str::<Password>(json).unwrap_err().to_string();
            assert!(!error.contains("4711"), "{error}");
        }
    }

    #[test]
    fn a_file_is_read_afresh_without_its_line_ending() {
        let folder = tempfile::tempdir().unwrap();
        let mut password = Password::File("password".into());
        password.anchor(folder.path());
        assert!(password.read().unwrap_err().to_string().contains("cannot read the password file"));
        for (content, expected) in [("one\n", "one"), ("\u{feff} t w o \r\n", " t w o ")] {
            std::fs::write(folder.path().join("password"), content).unwrap();
            assert_eq!(password.read().unwrap().expose(), expected);
        }
    }

    #[test]
    fn utf16_is_read_and_a_code_page_is_refused_in_a_password_but_not_beside_a_certificate() {
        let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&file, b"\xff\xfeo\0k\0\r\0\n\0").unwrap();
        assert_eq!(read_file(&file).unwrap().expose(), "ok");
        assert_eq!(read_pem(&file).unwrap(), b"ok\n");

        std::fs::write(&file, b"hunter\xe9\n-----BEGIN").unwrap();
        let error = read_file(&file).unwrap_err().to_string();
        assert!(error.ends_with("line 1 is not valid text: save it as UTF-8") && !error.contains("hunter"), "{error}");
        assert!(read_pem(&file).unwrap().ends_with(b"\n-----BEGIN"));
    }
}
