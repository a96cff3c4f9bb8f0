//! Estimates what a carrier bills for a link: IPv4 packets, in both directions.

/// IPv4, and TCP with timestamps.
pub const HEADER_BYTES: u64 = 20 + 32;
/// What a packet of 1,500 bytes has room for.
const SEGMENT_BYTES: u64 = 1500 - HEADER_BYTES;
/// The packets that open and close a TCP connection.
pub const CONNECTION_BYTES: u64 = 2 * 60 + 4 * HEADER_BYTES;

/// What so many bytes cost that are written to a socket at once. TCP acknowledges every second
/// segment, and the last.
pub fn on_socket(bytes: u64) -> u64 {
    let segments = bytes.div_ceil(SEGMENT_BYTES);
    bytes + (segments + segments.div_ceil(2)) * HEADER_BYTES
}

/// What so many messages cost that leave at once, and that take `bytes` together.
pub fn of_messages(count: u64, bytes: u64) -> u64 {
    const GRPC_PREFIX_BYTES: u64 = 5;
    /// An HTTP/2 frame in a TLS 1.3 record, and what the two hold at most.
    const RECORD_BYTES: (u64, u64) = (9 + 22, 16 << 10);
    let bytes = bytes + count * GRPC_PREFIX_BYTES;
    on_socket(bytes + bytes.div_ceil(RECORD_BYTES.1) * RECORD_BYTES.0)
}
