//! Internal to fogcep: the web console's files, and the page of a simulation's report.
//!
//! Both are plain ES modules under `web/`, and draw with the same code. The coordinator serves
//! them as they are, and [`report`] joins those that it needs into one file.

mod link;
mod report;

pub use report::report;

/// The console's content security policy: its own files and its own API, and no text as markup.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// One of the console's files.
#[derive(Clone, Copy, Debug)]
pub struct File {
    /// For `Content-Type`.
    pub media_type: &'static str,
    /// The contents of the file.
    pub text: &'static str,
}

/// The file at `path` under `web/`, such as `index.html`.
pub fn file(path: &str) -> Option<File> {
    let &(_, text) = FILES.iter().find(|(name, _)| *name == path)?;
    let media_type = match path.rsplit_once('.')?.1 {
        "html" => "text/html; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "js" => "text/javascript; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some(File { media_type, text })
}

fn text_of(path: &str) -> &'static str {
    file(path).unwrap_or_else(|| panic!("`web/{path}` is named, but does not exist")).text
}
