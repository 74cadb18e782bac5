//! Bytes that several threads fill, where their parts interleave and so can't be split off.

use std::marker::PhantomData;

pub(crate) struct Disjoint<'a> {
    start: *mut u8,
    len: usize,
    borrow: PhantomData<&'a mut [u8]>,
}

// SAFETY: the only access is `write`, whose callers keep to bytes of their own.
unsafe impl Sync for Disjoint<'_> {}

impl<'a> Disjoint<'a> {
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), borrow: PhantomData }
    }

    /// # Safety
    ///
    /// No other thread may be writing any of the same bytes.
    #[inline(always)]
    pub unsafe fn write(&self, offset: usize, bytes: &[u8]) {
        assert!(offset <= self.len && bytes.len() <= self.len - offset);
        // SAFETY: the range is within the borrowed bytes, and the caller has it to itself.
        let out = unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), bytes.len()) };
        // A size that the compiler knows saves a call for each single value.
        match bytes.len() {
            4 => out[..4].copy_from_slice(&bytes[..4]),
            8 => out[..8].copy_from_slice(&bytes[..8]),
            _ => out.copy_from_slice(bytes),
        }
    }
}
