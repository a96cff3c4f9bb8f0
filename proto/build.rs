//! Compiles the schemas with protox, so that nobody needs `protoc`.

use std::fs;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = fs::read_dir("proto")?.map(|entry| Ok(entry?.path()));
    let mut files: Vec<_> = files.collect::<std::io::Result<_>>()?;
    files.sort();
    let descriptors = protox::compile(files, ["proto"])?;
    // Maps are ordered, so that equal messages are equal bytes.
    Ok(prost_build::Config::new()
        .btree_map(["."])
        .include_file("packages.rs")
        .compile_fds(descriptors)?)
}
