//! The global heap, which holds strings of variable length.
//!
//! libhdf5 can loop for ever on a damaged heap, and allocates each string on its own, so it is
//! asked only for the references.

use std::ops::Range;

use crate::Result;
use crate::storage::Blob;

pub(super) struct Heap {
    file: Blob,
    /// Addresses count from the end of the user block.
    base: u64,
    address_size: usize,
    length_size: usize,
    /// The collection last read: its address, its bytes, and where each object is in them.
    address: u64,
    bytes: Vec<u8>,
    objects: Vec<Range<usize>>,
}

impl Heap {
    pub fn new(file: Blob, library: &hdf5::File) -> hdf5::Result<Self> {
        let (sizes, base) = (library.fcpl()?.get_sizes()?, library.userblock());
        let (address_size, length_size) = (sizes.sizeof_addr as usize, sizes.sizeof_size as usize);
        Ok(Self {
            file,
            base,
            address_size,
            length_size,
            address: 0,
            bytes: Vec::new(),
            objects: Vec::new(),
        })
    }

    /// The size of a reference: a length, the address of a collection, and an index in it.
    pub fn reference_size(&self) -> usize {
        4 + self.address_size + 4
    }

    pub fn get(&mut self, reference: &[u8]) -> Result<&[u8]> {
        let (len, rest) = reference.split_at(4);
        let (address, index) = rest.split_at(self.address_size);
        let [len, address, index] = [len, address, index].map(integer);
        if len == 0 || address == 0 {
            return Ok(&[]);
        }
        if address != self.address {
            self.load(address)?;
        }
        let object = self.objects.get(index as usize).filter(|object| object.len() as u64 == len);
        object.and_then(|object| self.bytes.get(object.clone())).ok_or_else(|| {
            self.file.damaged(format!("the heap at byte {address} has lost its string {index}"))
        })
    }

    fn load(&mut self, address: u64) -> Result<()> {
        // The collection and each object start with 8 bytes and a length.
        let header = (8 + self.length_size).next_multiple_of(8);
        let length = |header: &[u8]| integer(&header[8..8 + self.length_size]);
        let start = self.base.saturating_add(address);
        let head = self.file.read(start..start.saturating_add(header as u64))?;
        if !head.starts_with(b"GCOL") {
            return Err(self.file.damaged(format!("there is no heap at byte {address}")));
        }
        self.bytes = self.file.read(start..start.saturating_add(length(&head)))?.into();
        self.objects.clear();
        let mut at = header;
        // Index 0 is the free space at the end.
        while let Some(head) = self.bytes.get(at..at + header)
            && let index @ 1.. = integer(&head[..2]) as usize
        {
            let end = at + header + length(head).min(self.bytes.len() as u64) as usize;
            self.objects.resize(self.objects.len().max(index + 1), 0..0);
            self.objects[index] = at + header..end;
            at = end.next_multiple_of(8);
        }
        self.address = address;
        Ok(())
    }
}

fn integer(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
