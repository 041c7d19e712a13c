//! Finds files on a Hugging Face hub.

use linewatch_core::redact;

use crate::download::{Client, MAX_BYTES, Remote, header, parse_sha256, too_large};
use crate::failure::Failure;

const PUBLIC_HUB: &str = "https://huggingface.co";

pub struct Hub {
    pub client: Client,
    endpoint: String,
}

impl Hub {
    /// Follows `HF_ENDPOINT` and `HF_TOKEN`.
    pub fn from_environment() -> Self {
        let variable =
            |name| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let endpoint = variable("HF_ENDPOINT").as_deref().unwrap_or(PUBLIC_HUB).trim_end_matches('/').to_owned();
        Self { client: Client::new(variable("HF_TOKEN")), endpoint }
    }

    /// Asks about a file. Gives `None` if the hub does not have it, or will not give it.
    pub fn find(&self, repository: &str, revision: &str, name: &str) -> Result<Option<Remote>, Failure> {
        let url = format!("{}/{repository}/resolve/{revision}/{name}", self.endpoint);
        // A large file is a redirect to a store, and only the redirect carries the checksum.
        let response = self.client.with_token(self.client.agent.head(&url)).config().max_redirects(0).build().call();
        // The client's message may quote `HF_ENDPOINT`, with any login in it.
        let unreachable =
            |error: ureq::Error| format!("the hub cannot be reached: {}", redact::urls(&error.to_string()));
        let response = response.map_err(|error| Failure::Failed(unreachable(error)))?;
        let is_direct = match response.status().as_u16() {
            200 => true,
            300..=399 => false,
            401 | 403 | 404 => return Ok(None),
            status => return Err(Failure::failed(format!("the hub answered {status} for {name}"))),
        };
        let described =
            |linked, own| header(&response, linked).or_else(|| header(&response, own).filter(|_| is_direct));
        let version = described("x-linked-etag", "etag")
            .unwrap_or_default()
            .trim_start_matches("W/")
            .trim_matches('"')
            .to_owned();
        let size = described("x-linked-size", "content-length").and_then(|size| size.parse().ok());
        if size > Some(MAX_BYTES) {
            return Err(too_large(name));
        }
        Ok(Some(Remote { url, name: name.into(), size, sha256: parse_sha256(&version).ok(), version }))
    }
}
