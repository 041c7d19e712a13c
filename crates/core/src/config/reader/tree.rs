//! Values that remember where in the file they were written.

use std::collections::BTreeMap;

use serde_json::Value;

#[derive(Debug)]
pub struct Node {
    /// The byte at which its key, or else the value itself, begins. The document has none.
    pub offset: Option<usize>,
    /// A mistake in this table has been reported, and one of its keys may be missing for that reason.
    pub has_mistake: bool,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Table(BTreeMap<String, Node>),
}

impl Node {
    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Table(entries) => entries.iter().map(|(key, node)| (key.clone(), node.to_json())).collect(),
        }
    }

    /// The deepest node on a path of keys and indices, and whether it is the path's end.
    pub fn nearest(&self, steps: &[String]) -> (&Self, bool) {
        let Some((step, rest)) = steps.split_first() else { return (self, true) };
        let child = match &self.content {
            Content::Scalar(_) => None,
            Content::List(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
            Content::Table(entries) => entries.get(step),
        };
        child.map_or((self, false), |child| child.nearest(rest))
    }

    /// Takes out the innermost key or table on a path. A list of values goes as a whole, since a shortened one
    /// would draw complaints about its length. Returns whether anything was taken out.
    pub fn remove(&mut self, steps: &[String]) -> bool {
        let Some((step, rest)) = steps.split_first() else { return false };
        match &mut self.content {
            Content::Scalar(_) => false,
            Content::List(items) => {
                let index = step.parse().ok().filter(|&index: &usize| items.get(index).is_some_and(Self::is_table));
                let Some(index) = index else { return false };
                if !items[index].remove(rest) {
                    items.remove(index);
                }
                true
            }
            Content::Table(entries) => {
                let Some(child) = entries.get_mut(step) else { return false };
                if !child.remove(rest) {
                    entries.remove(step);
                    self.has_mistake = true;
                }
                true
            }
        }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.content, Content::Table(_))
    }
}
