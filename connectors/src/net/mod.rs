//! How the project reaches a server: addresses, sockets, proxies and the one HTTP client.

mod address;
mod client;
mod proxy;
mod socket;

pub use address::Address;
pub use client::{Client, HttpError};
pub use proxy::Proxy;
pub use socket::{Socket, TlsFailed, bare, connect, secure};

/// An error's text, followed by those of its causes that the text does not already include.
pub(crate) fn explained(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
