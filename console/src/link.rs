//! Joins ES modules into one script, each in a scope of its own.
//!
//! It knows only the forms that `web/` uses: `import { a, b } from "./relative.js";`, and `export`
//! before a declaration, both at the start of a line.

use std::collections::BTreeSet;

/// A script that holds the module at `entry`, after every module that it imports.
pub(crate) fn link(entry: &str, text_of: impl Fn(&str) -> &'static str) -> String {
    let mut script = String::from("const modules = {};\n");
    add(entry, &text_of, &mut BTreeSet::new(), &mut script);
    script
}

fn add(
    path: &str,
    text_of: &impl Fn(&str) -> &'static str,
    added: &mut BTreeSet<String>,
    script: &mut String,
) {
    if !added.insert(path.into()) {
        return;
    }
    let (mut rest, mut body, mut exports) = (text_of(path), String::new(), Vec::new());
    while let Some((line, after)) = rest.split_once('\n') {
        if let Some((names, from, after)) = import(rest) {
            let needed = resolve(path, from);
            add(&needed, text_of, added, script);
            body += &format!("const {names} = modules[{needed:?}];");
            rest = after;
            continue;
        }
        let declaration = line.strip_prefix("export ");
        exports.extend(declaration.and_then(declared_name));
        body.extend([declaration.unwrap_or(line), "\n"]);
        rest = after;
    }
    let exports = exports.join(", ");
    *script += &format!("modules[{path:?}] = (() => {{\n{body}return {{ {exports} }};\n}})();\n");
}

/// If the text begins with an import: its names, its path, and what follows it.
fn import(text: &str) -> Option<(&str, &str, &str)> {
    let (names, rest) = text.strip_prefix("import ")?.split_once(" from \"")?;
    let (path, after) = rest.split_once("\";")?;
    Some((names, path, after))
}

fn declared_name(declaration: &str) -> Option<&str> {
    declaration.trim_start_matches("async ").split([' ', '(']).nth(1)
}

fn resolve(importer: &str, relative: &str) -> String {
    let mut parts: Vec<_> = importer.split('/').collect();
    parts.pop();
    for part in relative.split('/') {
        match part {
            "." => {}
            ".." => _ = parts.pop(),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

#[test]
fn each_module_comes_once_and_after_those_that_it_needs() {
    let script = link("app/main.js", |path| match path {
        "app/main.js" => {
            "import {\n  a,\n} from \"../a.js\";\nimport { B } from \"./b.js\";\na(B);\n"
        }
        "app/b.js" => "import { a } from \"../a.js\";\nexport class B {}\n",
        _ => "export async function a() {}\n",
    });
    let expected = r#"const modules = {};
modules["a.js"] = (() => {
async function a() {}
return { a };
})();
modules["app/b.js"] = (() => {
const { a } = modules["a.js"];
class B {}
return { B };
})();
modules["app/main.js"] = (() => {
const {
  a,
} = modules["a.js"];
const { B } = modules["app/b.js"];
a(B);
return {  };
})();
"#;
    assert_eq!(script, expected);
}
