//! Memory for results and for work in progress. Page faults cost more than decoding does, so large
//! buffers ask for huge pages and small ones are reused.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Pod;

use crate::{Error, Result};

/// `len` zeros, or an error instead of an abort. Pages take no memory until they are written.
pub(crate) fn zeroed<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    let mut buffer = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory { bytes })?;
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut buffer));
    Ok(buffer)
}

/// `len` values of no meaning, for a caller that will overwrite them. Zeroing memory that the
/// allocator reuses would take a third of the time of a slice.
pub(crate) fn arbitrary<T: Pod>(len: usize) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    keep_freed_pages();
    let mut buffer = Vec::<T>::new();
    // Results that differ a little in size then fit the holes that the last ones left. Pages past
    // the end are never touched.
    let room = len.checked_next_multiple_of(1 << (len | 8).ilog2() >> 3).unwrap_or(len);
    buffer
        .try_reserve_exact(if bytes < 32 << 20 { room } else { len })
        .map_err(|_| Error::OutOfMemory { bytes })?;
    // SAFETY: the capacity is there, and any bits are a `T`. The compiler must assume that the
    // empty assembly wrote them, so to it they are initialised.
    unsafe {
        std::arch::asm!("/* {0} */", in(reg) buffer.as_mut_ptr(), options(nostack, preserves_flags));
        buffer.set_len(len);
    }
    prefer_huge_pages(bytemuck::cast_slice_mut(&mut buffer));
    Ok(buffer)
}

/// glibc gives freed blocks back to the system unless it has seen a larger one freed, up to 32 MiB.
/// Until then, each slice in a loop would fault its pages in again, and take three times as long.
fn keep_freed_pages() {
    static DONE: AtomicBool = AtomicBool::new(!cfg!(target_env = "gnu"));
    if !DONE.load(Relaxed) {
        DONE.store(true, Relaxed);
        _ = std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(31 << 20);
    }
}

/// `to_vec`, with an error instead of an abort.
pub(crate) fn copied<T: Pod>(values: &[T]) -> Result<Vec<T>> {
    let mut copy = arbitrary(values.len())?;
    copy.copy_from_slice(values);
    Ok(copy)
}

/// Hints that the start of `data` will be read soon.
#[inline(always)]
pub(crate) fn prefetch<T>(data: &[T], bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..size_of_val(data).min(bytes)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 has SSE, and a prefetch can't fault.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(data.as_ptr().wrapping_byte_add(line).cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (data, bytes);
}

#[cfg(target_os = "linux")]
fn prefer_huge_pages(buffer: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    if buffer.len() >= 2 * HUGE_PAGE {
        let skip = buffer.as_ptr().align_offset(rustix::param::page_size());
        let pages = &mut buffer[skip..];
        let advice = rustix::mm::Advice::LinuxHugepage;
        // SAFETY: this advice changes the content of no page, and these are ours.
        _ = unsafe { rustix::mm::madvise(pages.as_mut_ptr().cast(), pages.len(), advice) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_: &mut [u8]) {}

/// The most that a thread keeps for reuse.
const KEPT_BYTES: usize = 16 << 20;

thread_local! {
    static KEPT: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// A buffer of arbitrary content that returns to its thread when dropped. It is aligned for any
/// value, so bytes can be viewed as numbers.
pub(crate) struct Scratch<T> {
    words: Vec<u64>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(len: usize) -> Result<Self> {
        let needed = len.saturating_mul(size_of::<T>()).div_ceil(8);
        // Sizes are rounded up, so that the next batch, much like this one, fits too.
        let size = if needed <= KEPT_BYTES / 8 { needed.next_power_of_two() } else { needed };
        let reused = KEPT.with_borrow_mut(|kept| {
            kept.iter().rposition(|words| words.len() == size).map(|i| kept.remove(i))
        });
        Ok(Self { words: reused.map_or_else(|| arbitrary(size), Ok)?, len, element: PhantomData })
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        if self.words.len() > KEPT_BYTES / 8 {
            return;
        }
        _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            kept.push(std::mem::take(&mut self.words));
            while kept.len() > 64 || kept.iter().map(Vec::len).sum::<usize>() > KEPT_BYTES / 8 {
                kept.remove(0);
            }
        });
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(&self.words)[..self.len]
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[..self.len]
    }
}
