//! Generates the gRPC clients and servers. The messages are `fogcep-proto`'s, which has no tokio.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const SCHEMAS: &str = "../proto/proto";
    println!("cargo::rerun-if-changed={SCHEMAS}");
    let descriptors = protox::compile(["fleet.proto", "trust.proto"], [SCHEMAS])?;
    let services = tonic_prost_build::configure().build_transport(false);
    Ok(services.extern_path(".fogcep", "::fogcep_proto").compile_fds(descriptors)?)
}
