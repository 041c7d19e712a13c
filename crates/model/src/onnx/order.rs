//! Which of a file's nodes matter, and in what order.

use std::collections::{BTreeSet, HashMap};

use rten_onnx::onnx::{GraphProto, NodeProto};

use crate::LoadError;

/// The nodes that lead to `outputs`, each after those it reads from and otherwise as in the file.
///
/// ONNX demands that order, but the usual converter to FP16 does not keep it.
pub(crate) fn needed_nodes(graph: &GraphProto, outputs: &[String]) -> Result<Vec<usize>, LoadError> {
    let mut producers = HashMap::new();
    for (index, node) in graph.node.iter().enumerate() {
        for name in node.output.iter().filter(|name| !name.is_empty()) {
            if producers.insert(name.as_str(), index).is_some() {
                return Err(LoadError::damaged(format_args!("{name:?} is computed twice")));
            }
        }
    }
    let mut waiting_for = vec![None; graph.node.len()];
    let mut readers = vec![Vec::new(); graph.node.len()];
    let mut unvisited: Vec<usize> = outputs.iter().filter_map(|name| producers.get(name.as_str()).copied()).collect();
    while let Some(index) = unvisited.pop() {
        if waiting_for[index].is_none() {
            let names = names_read(&graph.node[index]);
            let sources: BTreeSet<usize> = names.into_iter().filter_map(|name| producers.get(name).copied()).collect();
            waiting_for[index] = Some(sources.len());
            sources.iter().for_each(|&source| readers[source].push(index));
            unvisited.extend(sources);
        }
    }
    let mut ready: BTreeSet<usize> = (0..graph.node.len()).filter(|&index| waiting_for[index] == Some(0)).collect();
    let mut order = Vec::new();
    while let Some(index) = ready.pop_first() {
        order.push(index);
        for &reader in &readers[index] {
            waiting_for[reader] = waiting_for[reader].map(|count| count - 1);
            ready.extend((waiting_for[reader] == Some(0)).then_some(reader));
        }
    }
    if order.len() < waiting_for.iter().flatten().count() {
        return Err(LoadError::damaged("its nodes form a loop"));
    }
    Ok(order)
}

/// A node's inputs, and whatever its branches read.
pub(crate) fn names_read(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<&str> = node.input.iter().map(String::as_str).collect();
    for branch in node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()) {
        names.extend(branch.node.iter().flat_map(names_read));
        names.extend(branch.output.iter().filter_map(|output| output.name.as_deref()));
    }
    names
}
