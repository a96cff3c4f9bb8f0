//! Rules from files and folders.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use fogcep_formats::NodeInfo;
use fogcep_language::rules::{At, Program};
use fogcep_language::{SourceFile, compile_sources};

use crate::failure::bad_usage;

/// More than the compiler takes of any file, so that it can refuse one by its own limits.
const MAX_READ_BYTES: u64 = 128 << 20;

/// Checks the rules of files, and of the `.cep` files in folders, as one program.
pub(crate) fn load(paths: &[impl AsRef<Path>]) -> anyhow::Result<Program> {
    Ok(compile_sources(&read_sources(paths)?, &mut read_table)?)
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

/// The texts that [`load`] would check.
pub(crate) fn read_sources(paths: &[impl AsRef<Path>]) -> anyhow::Result<Vec<SourceFile>> {
    let source = |path: PathBuf| {
        Ok(SourceFile { text: read_text(&path)?, name: path.display().to_string() })
    };
    files(paths, "cep")?.into_iter().map(source).collect()
}

/// A table's file, whose path is relative to the rules that name it.
pub(crate) fn read_table(rules: &SourceFile, path: &str) -> io::Result<Vec<u8>> {
    read(&Path::new(&rules.name).with_file_name(path))
}

/// Each path that is no folder, and in each folder the files with that extension, by name.
pub(crate) fn files(paths: &[impl AsRef<Path>], extension: &str) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        if !path.is_dir() {
            files.push(path.to_owned());
            continue;
        }
        let entries =
            path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut inside: Vec<PathBuf> = entries.map_err(|error| unreadable(path, error))?;
        inside.retain(|file| {
            let is_hidden =
                file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !is_hidden && file.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
        });
        if inside.is_empty() {
            return Err(unreadable(path, format!("this folder has no .{extension} files")));
        }
        inside.sort();
        files.append(&mut inside);
    }
    Ok(files)
}

/// A file's text, without a byte order mark. Failure is bad usage.
pub(crate) fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = read(path).map_err(|error| unreadable(path, error))?;
    let text = String::from_utf8(bytes).map_err(|_| unreadable(path, "this is not UTF-8 text"))?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_READ_BYTES).read_to_end(&mut bytes)? as u64 == MAX_READ_BYTES {
        return Err(io::Error::other("the file is over the limit, 128 MiB"));
    }
    Ok(bytes)
}

fn unreadable(path: &Path, problem: impl std::fmt::Display) -> anyhow::Error {
    bad_usage(format!("{}: {problem}", path.display()))
}
