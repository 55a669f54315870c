//! The shape of `core`, read from its `use` statements: layers, no cycles, and each type's methods in one file.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// Each may use those before it.
const LAYERS: [&str; 7] = ["domain", "store", "middleware", "flow", "worker", "admin", "engine"];

type Module = Vec<String>;
type Sources = BTreeMap<Module, String>;

fn read(path: &Path, module: Module, sources: &mut Sources) {
    for entry in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
        let name = entry.file_stem().unwrap().to_str().unwrap().to_string();
        let inner = if name == "mod" || name == "lib" { module.clone() } else { [&module[..], &[name]].concat() };
        match entry.is_dir() {
            true => read(&entry, inner, sources),
            false => drop(sources.insert(inner, fs::read_to_string(entry).unwrap())),
        }
    }
}

fn sources() -> Sources {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/core/src"), Vec::new(), &mut sources);
    sources
}

/// The paths within the crate that a module's statements of that kind name, each with the name that it gives.
fn named(module: &Module, source: &str, kinds: &[&str]) -> Vec<(String, Module)> {
    let mut paths = Vec::new();
    for tree in kinds.iter().flat_map(|kind| source.split(kind).skip(1)).map(|rest| rest.split(';').next().unwrap()) {
        let (mut open, mut path) = (Vec::<Module>::new(), Module::new());
        for piece in format!("{tree},").split_inclusive(['{', '}', ',']) {
            let (text, mark) = piece.split_at(piece.len() - 1);
            let (text, alias) = text.split_once(" as ").map_or((text, None), |(text, alias)| (text, Some(alias)));
            for segment in text.split("::").map(str::trim).filter(|segment| !segment.is_empty()) {
                match (segment, open.is_empty() && path.is_empty()) {
                    ("crate", true) => {}
                    ("self", true) => path.clone_from(module),
                    ("super", true) => path = module[..module.len() - 1].to_vec(),
                    ("self", false) => {}
                    _ => path.push(segment.into()),
                }
            }
            if mark == "{" {
                open.push(path.clone());
                continue;
            }
            if !text.trim().is_empty()
                && tree.starts_with(['c', 's'])
                && !tree.starts_with("st")
                && !tree.starts_with("ser")
            {
                paths.push((alias.map_or(path.last().unwrap().clone(), Into::into), path));
            }
            open.pop_if(|_| mark == "}");
            path = open.last().cloned().unwrap_or_default();
        }
    }
    paths
}

/// The module that defines what the path names, through any re-exports.
fn home(path: &[String], sources: &Sources) -> Module {
    let depth = (0..=path.len()).rfind(|&depth| sources.contains_key(&path[..depth])).unwrap();
    let module = path[..depth].to_vec();
    let exports = named(&module, &sources[&module], &["\npub use ", "\npub(crate) use "]);
    match exports.into_iter().find(|(name, _)| Some(name) == path.get(depth)) {
        Some((_, target)) => home(&[&target, &path[depth + 1..]].concat(), sources),
        None => module,
    }
}

fn uses(sources: &Sources) -> BTreeMap<Module, BTreeSet<Module>> {
    let of = |module, source| named(module, source, &["\nuse "]).iter().map(|(_, path)| home(path, sources)).collect();
    sources.iter().map(|(module, source)| (module.clone(), of(module, source))).collect()
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let (rank, uses) = (
        |module: &Module| LAYERS.iter().position(|layer| module.first().is_some_and(|first| first == layer)),
        uses(&sources()),
    );
    let (shell, transition): (Module, Module) =
        (["flow", "shell"].map(String::from).into(), ["domain", "record", "transition"].map(String::from).into());
    assert!(uses[&shell].contains(&transition));
    for (module, used) in uses.iter().filter(|(module, _)| !module.is_empty()) {
        assert!(rank(module).is_some(), "{module:?} is in no layer");
        used.iter().for_each(|used| assert!(rank(used) <= rank(module), "{module:?} uses {used:?}"));
    }
}

#[test]
fn no_module_uses_itself_through_others() {
    let mut uses = uses(&sources());
    // A module's own children are part of it.
    uses.iter_mut().for_each(|(module, used)| used.retain(|used| !used.starts_with(module)));
    while let Some(leaf) = uses.keys().find(|module| uses[*module].iter().all(|used| !uses.contains_key(used))).cloned()
    {
        uses.remove(&leaf);
    }
    let (all, mut cycle) = (uses.clone(), uses);
    cycle.retain(|module, _| all.values().any(|used| used.contains(module)));
    assert_eq!(Vec::from_iter(cycle.keys().map(|module| module.join("::"))), [""; 0]);
}

#[test]
fn a_types_methods_are_in_the_file_that_defines_it() {
    for (module, source) in sources() {
        for header in source.lines().filter(|line| line.starts_with("impl") && !line.contains(" for ")) {
            let name = header.trim_end_matches(" {").rsplit(' ').next().unwrap().split('<').next().unwrap();
            let defined = ["struct", "enum", "trait"].iter().any(|kind| source.contains(&format!("{kind} {name}")));
            // Ids are declared by a macro.
            assert!(defined || source.contains(&format!("    {name}\n}}")), "{module:?} has `{header}`");
        }
    }
}
