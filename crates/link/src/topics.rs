//! The names of one node's topics.

#[derive(Debug, Clone)]
pub struct Topics {
    base: String,
}

impl Topics {
    pub fn new(prefix: &str, node: &str) -> Self {
        Self { base: format!("{prefix}/{node}") }
    }

    pub fn status(&self) -> String {
        format!("{}/status", self.base)
    }

    pub fn health(&self) -> String {
        format!("{}/health", self.base)
    }

    pub fn events(&self) -> String {
        format!("{}/events", self.base)
    }

    pub fn command(&self) -> String {
        format!("{}/command", self.base)
    }

    pub fn reply(&self) -> String {
        format!("{}/command/reply", self.base)
    }

    pub fn support_bundle(&self) -> String {
        format!("{}/support_bundle", self.base)
    }

    pub fn stored_snapshot(&self, name: &str) -> String {
        format!("{}/snapshots/{name}", self.base)
    }

    pub fn camera(&self, camera: &str, leaf: &str) -> String {
        format!("{}/camera/{camera}/{leaf}", self.base)
    }

    /// The camera that a topic concerns.
    pub fn camera_of<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(&self.base)?.strip_prefix("/camera/")?.split('/').next()
    }
}
