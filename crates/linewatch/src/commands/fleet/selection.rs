//! The nodes that `--node` chooses.

use std::collections::BTreeMap;

use linewatch_link::fleet::{Fleet, NodeState};

use crate::failure::Failure;

pub type Nodes = BTreeMap<String, NodeState>;

/// No pattern chooses all.
pub async fn choose(fleet: &mut Fleet, patterns: &[String]) -> Result<Nodes, Failure> {
    let mut nodes = fleet.nodes().await.map_err(Failure::failed)?;
    if let Some(unknown) = patterns.iter().find(|pattern| !nodes.keys().any(|id| matches(pattern, id))) {
        return Err(Failure::bad_input(format!("no node on the broker matches {unknown:?}")));
    }
    nodes.retain(|id, _| patterns.is_empty() || patterns.iter().any(|pattern| matches(pattern, id)));
    Ok(nodes)
}

pub fn matches(pattern: &str, id: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == id };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = id.strip_prefix(first).and_then(|id| id.strip_suffix(last));
    between.and_then(|id| middle.split('*').try_fold(id, |id, part| Some(id.split_once(part)?.1))).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_anything() {
        for pattern in ["*", "cell-7", "cell-*", "*-7", "c*l*7", "cell-7*"] {
            assert!(matches(pattern, "cell-7"), "{pattern}");
        }
        for pattern in ["", "cell", "cell-7*7", "*8", "c*x*7"] {
            assert!(!matches(pattern, "cell-7"), "{pattern}");
        }
    }
}
