//! Loads rules from files and folders, for the commands that need no fleet.

use std::path::Path;

use fogcep_formats::NodeInfo;
use fogcep_language::files;
use fogcep_model::rules::{At, Program};
use fogcep_recordings::compile_noting_skips;

use crate::failure::{bad_usage, note};
use crate::words::printable;

/// Checks the rules of files, and of the `.cep` files in folders, as one program. Prints the lines
/// of tables' files that were skipped.
pub(crate) fn load(paths: &[impl AsRef<Path>]) -> anyhow::Result<Program> {
    let (sources, mut skipped) = (files::read_rules(paths)?, Vec::new());
    let program = compile_noting_skips(&sources, &mut files::read_table, &mut skipped)?;
    skipped.iter().for_each(|line| note(printable(line)));
    Ok(program)
}

/// The program as it runs on a fleet of one node, where each `AT` rule has one copy.
pub(crate) fn on_node(mut program: Program, node: &NodeInfo) -> anyhow::Result<Program> {
    for rule in &mut program.rules {
        let scope = match &rule.at {
            None => continue,
            Some(At::EachNode) => node.name.clone(),
            Some(At::EachLabel(label)) => {
                let lacking = || {
                    bad_usage(format!(
                        "`{}` runs AT EACH {label}, and this node has no such label; give it one \
                         with --label {label}=VALUE, or in a test case's `labels`",
                        rule.name
                    ))
                };
                node.labels.get(&**label).ok_or_else(lacking)?.as_str().into()
            }
        };
        *rule = rule.in_scope(&scope).into();
    }
    Ok(program)
}
