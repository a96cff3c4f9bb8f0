//! Keeps the C library from holding on to memory that a small machine needs.

/// A node with less `--memory` than this trades some speed for it.
const TIGHT_BYTES: usize = 256 << 20;

/// Once a large block has been freed, glibc serves such blocks from its heap, where they leave
/// holes between the rules' state (3 MiB in `deploy/check/footprint.py`). A fixed threshold gives
/// each large block a mapping of its own, which goes back to the system.
pub(super) fn suit(memory_bytes: usize) {
    if memory_bytes < TIGHT_BYTES {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        #[expect(unsafe_code, reason = "no safe interface sets this in a running process")]
        // SAFETY: it takes two numbers and changes a setting, and no other thread has begun.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 10);
        }
    }
}
