//! The browsers that have signed in. They are saved, so that a screen above the line outlasts a restart.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use linewatch_core::durable::write_private;
use linewatch_core::time::Timestamp;
use openssl::error::ErrorStack;
use openssl::sha::sha256;
use serde::{Deserialize, Serialize};

use crate::access::{AccessControl, AccessError, Digest, Role};

const FILE: &str = "page-sessions.json";
const FORMAT: u32 = 1;
const MAX_SESSIONS: usize = 128;

/// It holds no token, and no guess at a password can be checked against it.
#[derive(Clone, Serialize, Deserialize)]
struct Session {
    /// The digest of its token.
    id: String,
    /// The digest of its token together with its password.
    proof: String,
    role: Role,
    expires: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    sessions: Vec<Session>,
}

pub struct Sessions {
    file: PathBuf,
    /// Oldest first.
    list: Mutex<Vec<Session>>,
    /// Held while the file is written, so that the last write has the last list.
    writing: Mutex<()>,
}

impl Sessions {
    /// It waits for the disk. A file that cannot be read signs everyone out.
    pub fn read(state_dir: PathBuf) -> Self {
        let file = state_dir.join(FILE);
        let record = std::fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Record>(&bytes).ok());
        let list = record.filter(|record| record.format == FORMAT).map(|record| record.sessions).unwrap_or_default();
        Self { file, list: Mutex::new(list), writing: Mutex::default() }
    }

    /// It waits for the disk.
    pub fn save(&self) -> std::io::Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let record = Record { format: FORMAT, sessions: self.list().clone() };
        write_private(&self.file, &serde_json::to_vec(&record)?)
    }

    /// Gives the token for the browser's cookie.
    pub fn begin(&self, role: Role, access: &AccessControl, now: Timestamp) -> Result<String, ErrorStack> {
        let mut random = [0; 32];
        openssl::rand::rand_bytes(&mut random)?;
        let token = hexadecimal(&random);
        let expires = Timestamp::from_unix_ms(now.unix_ms() + lifetime_s(role) * 1000);
        let mut list = self.list();
        list.retain(|session| session.expires > now);
        // Each role makes room among its own, so that viewers cannot sign an editor out.
        if list.iter().filter(|session| session.role == role).count() >= MAX_SESSIONS
            && let Some(oldest) = list.iter().position(|session| session.role == role)
        {
            list.remove(oldest);
        }
        list.push(Session { id: id_of(&token), proof: proof_of(&token, access.password_of(role)), role, expires });
        Ok(token)
    }

    /// Says whether there was such a session.
    pub fn end(&self, token: &str) -> bool {
        let id = id_of(token);
        self.list().extract_if(.., |session| session.id == id).count() > 0
    }

    pub fn role_of(&self, token: &str, access: &AccessControl, now: Timestamp) -> Result<Role, AccessError> {
        let id = id_of(token);
        let list = self.list();
        let session = list.iter().find(|it| it.id == id && it.expires > now).ok_or(AccessError::SessionEnded)?;
        match session.proof == proof_of(token, access.password_of(session.role)) {
            true => Ok(session.role),
            false => Err(AccessError::PasswordChanged),
        }
    }

    fn list(&self) -> MutexGuard<'_, Vec<Session>> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A long shift for one who may change, and for a viewer as long as a browser keeps a cookie.
pub fn lifetime_s(role: Role) -> i64 {
    match role {
        Role::Editor => 12 * 3600,
        Role::Viewer => 400 * 86_400,
    }
}

fn id_of(token: &str) -> String {
    hexadecimal(&sha256(token.as_bytes()))
}

fn proof_of(token: &str, password: Option<Digest>) -> String {
    hexadecimal(&sha256(&[token.as_bytes(), &password.unwrap_or_default()[..]].concat()))
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
