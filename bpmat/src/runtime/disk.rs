//! Telling whether reads come from the disk or from the system's cache.

/// A count that grows when this thread reads from a disk, or has the system read ahead.
pub(crate) fn blocks_read() -> i64 {
    #[cfg(target_os = "linux")]
    let who = libc::RUSAGE_THREAD;
    #[cfg(not(target_os = "linux"))]
    let who = libc::RUSAGE_SELF;
    // SAFETY: the structure is all integers, and the call only fills it in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage.ru_inblock
    }
}
