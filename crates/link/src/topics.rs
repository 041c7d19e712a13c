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

    /// The topic itself, or one filter for all stored snapshots, since each of their topics is used only once.
    pub fn group_of(&self, topic: &str) -> String {
        let is_stored_snapshot = topic.strip_prefix(&self.base).is_some_and(|rest| rest.starts_with("/snapshots/"));
        if is_stored_snapshot { self.stored_snapshot("+") } else { topic.to_owned() }
    }

    pub fn camera(&self, camera: &str, leaf: &str) -> String {
        format!("{}/camera/{camera}/{leaf}", self.base)
    }

    /// The camera that a topic concerns.
    pub fn camera_of<'a>(&self, topic: &'a str) -> Option<&'a str> {
        topic.strip_prefix(&self.base)?.strip_prefix("/camera/")?.split('/').next()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_stored_snapshots_share_a_group() {
        let topics = Topics::new("plant", "cell");
        assert_eq!(topics.group_of(&topics.stored_snapshot("a.jpg")), "plant/cell/snapshots/+");
        let of_a_camera = topics.camera("snapshots", "snapshot");
        assert_eq!(topics.group_of(&of_a_camera), of_a_camera);
    }

    #[test]
    fn the_example_access_list_admits_each_topic_that_a_node_writes() {
        let filters: Vec<&str> = include_str!("../../../examples/mosquitto.acl")
            .lines()
            .filter_map(|line| line.strip_prefix("pattern write ").or_else(|| line.strip_prefix("pattern readwrite ")))
            .collect();
        let topics = Topics::new("linewatch", "%u");
        let written = [
            topics.status(),
            topics.health(),
            topics.events(),
            topics.reply(),
            topics.support_bundle(),
            topics.stored_snapshot("part.jpg"),
            topics.camera("belt", "counts"),
        ];
        for topic in written {
            let admits = |filter: &&str| filter.strip_suffix('#').map_or(*filter == topic, |it| topic.starts_with(it));
            assert!(filters.iter().any(admits), "{topic}");
        }
    }
}
