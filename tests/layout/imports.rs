//! No circle of imports between a crate's top-level modules, or between folders at any depth.
//!
//! The files of one folder may use each other, and a module may use the one that holds it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use linewatch_tests::files;

/// A module or an item, from the crate's root.
type ItemPath = Vec<String>;
/// The modules that each module imports.
type Graph = BTreeMap<String, BTreeSet<String>>;

/// Splits code into words and single marks, with `::` as `:`. Comments and the unit tests are left out.
fn tokens(source: &str) -> Vec<String> {
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let spaced = |letter: char| match letter {
        _ if letter.is_alphanumeric() || letter == '_' => letter.to_string(),
        _ => format!(" {letter} "),
    };
    let lines = code.lines().filter(|line| !line.trim_start().starts_with("//"));
    let text: String = lines.collect::<Vec<_>>().join("\n").replace("::", ":").chars().map(spaced).collect();
    text.split_whitespace().map(String::from).collect()
}

/// Reads a path such as `super::{a, b::C}` that is relative to `path`, and gives the tokens after it.
fn read_path<'a>(mut tokens: &'a [String], mut path: ItemPath, found: &mut Vec<ItemPath>) -> &'a [String] {
    while let [first, rest @ ..] = tokens {
        tokens = rest;
        match first.as_str() {
            "{" => {
                while tokens[0] != "}" {
                    tokens = read_path(tokens, path.clone(), found);
                    tokens = &tokens[tokens.iter().position(|token| token == "," || token == "}").unwrap()..];
                    tokens = tokens.strip_prefix(&[",".to_owned()]).unwrap_or(tokens);
                }
                return &tokens[1..];
            }
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name.to_owned()),
        }
        let Some(rest) = tokens.strip_prefix(&[":".to_owned()]) else { break };
        tokens = rest;
    }
    found.push(path);
    tokens
}

/// Each path that follows `use`, or begins with `crate` or `super`.
fn paths(source: &str, module: &ItemPath) -> Vec<ItemPath> {
    let tokens = tokens(source);
    let mut rest = &tokens[..];
    let mut found = Vec::new();
    while let [first, second, ..] = rest {
        rest = match (first.as_str(), second.as_str()) {
            ("use", _) => read_path(&rest[1..], module.clone(), &mut found),
            ("crate" | "super", ":") => read_path(rest, module.clone(), &mut found),
            _ => &rest[1..],
        };
    }
    found
}

/// Adds each module under `folder`, with the paths that it names.
fn read_modules(folder: &Path, parent: &ItemPath, modules: &mut BTreeMap<ItemPath, Vec<ItemPath>>) {
    for entry in fs::read_dir(folder).unwrap() {
        let file = entry.unwrap().path();
        let name = file.file_stem().unwrap().to_str().unwrap();
        let mut module = parent.clone();
        if !["lib", "main", "mod"].contains(&name) {
            module.push(name.to_owned());
        }
        if name == "tests" {
            continue;
        }
        if file.is_dir() {
            read_modules(&file, &module, modules);
        } else if file.extension().is_some_and(|extension| extension == "rs") {
            let named = paths(&fs::read_to_string(&file).unwrap(), &module);
            modules.insert(module, named);
        }
    }
}

fn import_graph(source: &Path) -> Graph {
    let mut modules = BTreeMap::new();
    read_modules(source, &Vec::new(), &mut modules);
    let is_folder = |module: &[String]| source.join(module.join("/")).is_dir();
    let mut graph = Graph::new();
    for (module, named) in &modules {
        for path in named {
            // What the root re-exports counts as coming from the module that defines it.
            let is_reexport = |export: &&ItemPath| !modules.contains_key(&path[..1]) && export.last() == path.first();
            let path = modules[&Vec::new()].iter().filter(|_| !path.is_empty()).find(is_reexport).unwrap_or(path);
            let Some(depth) = module.iter().zip(path).position(|(ours, theirs)| ours != theirs) else { continue };
            let from = &module[..=depth];
            let to = &path[..=depth];
            if modules.contains_key(to) && (depth == 0 || is_folder(from) && is_folder(to)) {
                graph.entry(from.join("::")).or_default().insert(to.join("::"));
            }
        }
    }
    graph
}

/// The imports that are part of a circle.
fn circles(graph: &Graph) -> Vec<String> {
    let reaches = |start: &String, goal: &String| {
        let mut visited = BTreeSet::new();
        let mut waiting = vec![start];
        while let Some(module) = waiting.pop() {
            if visited.insert(module) {
                waiting.extend(graph.get(module).into_iter().flatten());
            }
        }
        visited.contains(goal)
    };
    let imports = graph.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    imports.filter(|(from, to)| reaches(to, from)).map(|(from, to)| format!("{from} uses {to}")).collect()
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut found = Vec::new();
    let mut imports = 0;
    for entry in fs::read_dir(files::repository().join("crates")).unwrap() {
        let folder = entry.unwrap().path();
        let graph = import_graph(&folder.join("src"));
        imports += graph.len();
        found.extend(circles(&graph).iter().map(|import| format!("{}: {import}", folder.display())));
    }
    assert!(imports > 100, "only {imports} modules were found to import another");
    assert!(found.is_empty(), "these imports form circles:\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_through_groups_reexports_and_nested_folders() {
    let source = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("lib.rs", "pub use b::Thing;"),
        ("a/mod.rs", "use crate::{c::{self, X as Y}, Thing};"),
        ("a/x/mod.rs", "fn f() { super::y::g() }"),
        ("a/y/mod.rs", ""),
        ("a/y/inner.rs", "use super::super::x::f;"),
        ("b.rs", "use super::a;"),
        ("c.rs", "// use crate::a;\n#[cfg(test)]\nmod tests {\n    use crate::a;\n}"),
    ] {
        let file = source.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    assert_eq!(circles(&import_graph(source.path())), ["a uses b", "a::x uses a::y", "a::y uses a::x", "b uses a"]);
}
