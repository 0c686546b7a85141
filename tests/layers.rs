//! Each layer uses only those before it, and no two files of the planner use each other.
//!
//! A method needs no import, so that shows only while each type has its methods in one file.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

const CRATE: [&str; 6] = ["resource", "yaml", "planner", "client", "controller", "cli"];
const PLANNER: [&str; 10] =
    ["objects", "render", "admission", "protocol", "step", "chain", "status", "preview", "plan", "reconcile"];

type Module = Vec<String>;

/// Every module under a directory, with its source up to its tests.
fn modules(directory: &Path, parent: &Module, found: &mut BTreeMap<Module, String>) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if name == "mod" { parent.clone() } else { [parent, &[name.to_owned()][..]].concat() };
        if path.is_dir() {
            modules(&path, &module, found);
        } else {
            let source = fs::read_to_string(&path).unwrap();
            let code = source
                .split("#[cfg(test)]")
                .next()
                .unwrap()
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            found.insert(module, code.collect::<Vec<_>>().join(" "));
        }
    }
}

/// Every path that starts with `crate`, `super` or `self`, from the crate's root and with braces expanded.
fn paths(module: &Module, code: &str) -> Vec<Module> {
    let spaced = ["::", "{", "}", ",", ";", "(", ")", "<", ">", "&"]
        .iter()
        .fold(code.to_owned(), |code, mark| code.replace(mark, &format!(" {mark} ")));
    let tokens: Vec<_> = spaced.split_whitespace().collect();
    let (mut found, mut path, mut open) = (Vec::new(), None::<Module>, Vec::<Module>::new());
    for [before, token, after] in tokens.array_windows().copied() {
        match (token, &mut path) {
            ("crate", None) if after == "::" => path = Some(Vec::new()),
            ("self", None) if after == "::" => path = Some(module.clone()),
            ("super", None) if after == "::" => path = Some(module[..module.len() - 1].into()),
            ("::", _) | (_, None) => {}
            ("{", Some(prefix)) if before == "::" => open.push(prefix.clone()),
            (name, Some(prefix)) if name.starts_with(char::is_alphabetic) && ["::", "{", ","].contains(&before) => {
                prefix.push(name.into());
            }
            (_, Some(_)) => {
                found.extend(path.take().filter(|_| before != "," && before != "}"));
                open.truncate(open.len().saturating_sub(usize::from(token == "}")));
                path = open.last().cloned();
            }
        }
    }
    found
}

/// Which modules each one uses.
fn uses() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut all = BTreeMap::new();
    modules(&testbed::repository("src"), &Vec::new(), &mut all);
    let module_of = |path: Module| {
        (1..=path.len()).rev().map(|length| path[..length].to_vec()).find(|prefix| all.contains_key(prefix))
    };
    let layered = all.iter().filter(|(module, _)| module[0] != "lib" && module[0] != "bin");
    layered
        .map(|(module, code)| {
            (
                module.clone(),
                paths(module, code).into_iter().filter_map(module_of).filter(|used| used != module).collect(),
            )
        })
        .collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let rank = |order: &[&str], name: &String| {
        order.iter().position(|layer| layer == name).unwrap_or_else(|| panic!("{name} is in no layer"))
    };
    let edges: Vec<_> = uses()
        .into_iter()
        .flat_map(|(importer, used)| used.into_iter().map(move |used| (importer.clone(), used)))
        .collect();
    assert!(
        edges
            .iter()
            .any(|(importer, used)| *importer == ["planner", "step", "gate", "job"] && *used == ["planner", "objects"])
    );
    for (importer, used) in edges {
        // The facade's names would hide which layer is meant.
        let is_allowed = match (&importer[..], &used[..]) {
            ([top, importer, ..], [other, used, ..]) if top == "planner" && other == top => {
                rank(&PLANNER, importer) >= rank(&PLANNER, used)
            }
            ([top, _, ..], [other]) if top == "planner" && other == top => false,
            _ => rank(&CRATE, &importer[0]) >= rank(&CRATE, &used[0]),
        };
        assert!(is_allowed, "{} uses {}", importer.join("::"), used.join("::"));
    }
}

#[test]
fn the_planner_has_no_cycle() {
    let mut left = uses();
    left.retain(|module, _| module[0] == "planner");
    // A parent names its submodules without a path.
    for module in left.keys().cloned().collect::<Vec<_>>() {
        left.entry(module[..module.len() - 1].into()).and_modify(|used| _ = used.insert(module));
    }
    while let Some(leaf) =
        left.iter().find(|(_, used)| used.iter().all(|used| !left.contains_key(used))).map(|(module, _)| module.clone())
    {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "a cycle is among {:?}", left.keys());
}

#[test]
fn each_type_has_its_methods_in_one_file() {
    let (mut all, mut homes) = (BTreeMap::new(), BTreeMap::new());
    modules(&testbed::repository("src"), &Vec::new(), &mut all);
    for (module, code) in all.iter().filter(|(module, _)| module[0] == "planner" || module[0] == "resource") {
        let heads = code.split(" impl").skip(1).filter_map(|block| block.split(" {").next());
        for head in heads.filter(|head| !head.contains(" for ")) {
            let mut words = head.split(|letter: char| !letter.is_alphanumeric());
            let name = words.find(|word| word.starts_with(char::is_uppercase)).unwrap_or_default();
            let is_defined = |kind| {
                all.values()
                    .any(|code| [" {", "<", "("].iter().any(|end| code.contains(&format!("{kind} {name}{end}"))))
            };
            if is_defined("struct") || is_defined("enum") {
                assert_eq!(*homes.entry(name).or_insert(module), module, "{name} has methods in two files");
            }
        }
    }
    assert_eq!(homes["Budget"], &["planner", "step", "budget"]);
}
