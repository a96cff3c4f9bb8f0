//! The generated gRPC clients and servers. Their messages are those of `fogcep_proto`.

#![allow(missing_docs, clippy::all, reason = "generated from the documented .proto files")]

tonic::include_proto!("fogcep.v1");
