//! Dependencies point down the layers, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// Lowest first. A folder may import itself and the rows before its own.
const LAYERS: [&[&str]; 14] = [
    &["base"],
    &["wire", "crypto"],
    &["transport"],
    &["link", "swim", "log"],
    &["election", "calls"],
    &["session", "proposal"],
    &["ring", "pastry", "channel"],
    &["map"],
    &["data"],
    &["node"],
    &["driver", "sim"],
    &["api"],
    &["ffi"],
    &["fuzz"],
];

type ModulePath = Vec<String>;

/// What one file declares and names, apart from its tests.
#[derive(Default)]
struct Source {
    children: Vec<String>,
    imports: BTreeMap<String, ModulePath>,
    /// Every path that it uses. A `pub use` only passes a name on, and is not among them.
    used: Vec<ModulePath>,
}

impl Source {
    fn import(&mut self, mut path: ModulePath, tree: &UseTree, is_used: bool) {
        let (ident, name) = match tree {
            UseTree::Path(it) => {
                path.push(it.ident.to_string());
                return self.import(path, &it.tree, is_used);
            }
            UseTree::Group(it) => {
                return it.items.iter().for_each(|item| self.import(path.clone(), item, is_used));
            }
            UseTree::Glob(_) => return self.used.push(path),
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        path.extend((ident != "self").then(|| ident.to_string()));
        self.used.extend(is_used.then(|| path.clone()));
        self.imports.insert(name.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Source {
    fn visit_item(&mut self, item: &Item) {
        let is_test = |attr: &syn::Attribute| {
            attr.path().is_ident("cfg")
                && attr.parse_args::<syn::Path>().is_ok_and(|it| it.is_ident("test"))
        };
        match item {
            Item::Mod(it) if it.attrs.iter().any(is_test) => {}
            Item::Mod(it) if it.content.is_none() => self.children.push(it.ident.to_string()),
            Item::Mod(it) => {
                // Inside a file's own module, `super` is that file.
                let mut inner = Source::default();
                visit::visit_item_mod(&mut inner, it);
                self.used.extend(inner.used.into_iter().filter(|path| path[0] == "crate"));
            }
            Item::Use(it) => {
                self.import(Vec::new(), &it.tree, matches!(it.vis, syn::Visibility::Inherited));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Crate(BTreeMap<ModulePath, Source>);

impl Crate {
    fn read(&mut self, module: ModulePath, file: &Path) {
        let mut source = Source::default();
        source.visit_file(&syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap());
        for child in &source.children {
            let files = [format!("{child}.rs"), format!("{child}/mod.rs")];
            let found = files.iter().map(|name| file.with_file_name(name)).find(|it| it.exists());
            self.read([&module[..], std::slice::from_ref(child)].concat(), &found.unwrap());
        }
        self.0.insert(module, source);
    }

    /// The module that defines what `path` names in `module`. For other crates' names, that is itself.
    fn resolve(&self, module: &[String], path: &[String]) -> ModulePath {
        let [name, rest @ ..] = path else { return module.to_vec() };
        let source = &self.0[module];
        match (name.as_str(), source.imports.get(name)) {
            ("crate", _) => self.resolve(&[], rest),
            ("self", _) => self.resolve(module, rest),
            ("super", _) => self.resolve(&module[..module.len() - 1], rest),
            _ if source.children.contains(name) => {
                self.resolve(&[module, &path[..1]].concat(), rest)
            }
            (_, Some(target)) if target[0] != *name => {
                self.resolve(module, &[target, rest].concat())
            }
            _ => module.to_vec(),
        }
    }
}

/// For each file of the crate at `root`, the others that define the names that it uses.
fn dependencies(root: &str) -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let mut all = Crate::default();
    all.read(Vec::new(), &PathBuf::from(root));
    let of = |(module, source): (&ModulePath, &Source)| {
        let targets = source.used.iter().map(|path| all.resolve(module, path));
        // Importing a module, as opposed to a name in it, uses nothing yet.
        let is_name = |(target, path): &(ModulePath, &ModulePath)| {
            target != module && target.last() != path.last() && !target.is_empty()
        };
        (module.clone(), targets.zip(&source.used).filter(is_name).map(|it| it.0).collect())
    };
    all.0.iter().map(of).collect()
}

#[test]
fn dependencies_point_down() {
    let layer =
        |module: &ModulePath| LAYERS.iter().position(|row| row.contains(&&*module[0])).unwrap();
    let mut faults = Vec::new();
    for (from, targets) in dependencies("src/lib.rs").iter().filter(|(from, _)| !from.is_empty()) {
        let upward = targets.iter().filter(|to| to[0] != from[0] && layer(to) >= layer(from));
        faults.extend(upward.map(|to| format!("{} imports {}", from.join("/"), to.join("/"))));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut faults = Vec::new();
    for root in ["src/lib.rs", "src/bin/swimring/main.rs"] {
        let graph = dependencies(root);
        assert!(graph.values().flatten().count() > graph.len(), "the imports were not found");
        for (from, targets) in &graph {
            for to in targets {
                let (mut seen, mut stack) = (BTreeSet::new(), vec![to]);
                while let Some(next) = stack.pop() {
                    stack.extend(graph[next].iter().filter(|&it| seen.insert(it)));
                }
                let is_in_circle = seen.contains(from);
                faults.extend(
                    is_in_circle.then(|| format!("{} -> {}", from.join("/"), to.join("/"))),
                );
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
