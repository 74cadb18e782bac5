//! Safe forms of the C calls that the `hdf5` crate doesn't wrap. Those into libhdf5 hold its lock.

use std::ffi::{CStr, c_uint, c_void};
use std::io;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hdf5::sync::sync;
use hdf5::types::VarLenAscii;
use hdf5::{Attribute, Dataset, Dataspace, Datatype, Result, h5check};
use hdf5_sys::h5::{H5allocate_memory, H5free_memory, herr_t};
use hdf5_sys::h5i::hid_t;
use hdf5_sys::h5p::{H5P_DEFAULT, H5Pget_filter2, H5Pget_nfilters};
use hdf5_sys::h5z::{H5Z_CLASS_T_VERS, H5Z_class2_t, H5Zregister};
use hdf5_sys::{h5a, h5d, h5t};

pub(super) const ZSTD_FILTER: i32 = 32015;

/// The id and stored name of each filter of a dataset, in the order that they were applied.
pub(super) fn filters(dataset: &Dataset) -> Result<Vec<(i32, String)>> {
    let list = dataset.dcpl()?;
    sync(|| {
        // SAFETY: the id is that of a live property list.
        let count = h5check(unsafe { H5Pget_nfilters(list.id()) })?;
        let filter = |i| {
            let (mut name, mut flags, mut settings, mut config) = ([0u8; 128], 0, 0, 0);
            let (none, to) = (std::ptr::null_mut(), name.as_mut_ptr().cast());
            // SAFETY: no settings are asked for, and the name is given less room than it has.
            let id = h5check(unsafe {
                H5Pget_filter2(list.id(), i, &mut flags, &mut settings, none, 127, to, &mut config)
            })?;
            Ok((id, CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()))
        };
        (0..count as c_uint).map(filter).collect()
    })
}

/// Whether libhdf5 gives wrong offsets when it lists the chunks. It does for an extensible array, the
/// index of newer files, that grows along a later axis than the first.
pub(super) fn misplaces_chunks(dataset: &Dataset) -> Result<bool> {
    const EXTENSIBLE_ARRAY: h5d::H5D_chunk_index_t = 4;
    let mut index = 0;
    // SAFETY: the id is live.
    sync(|| h5check(unsafe { h5d::H5Dget_chunk_index_type(dataset.id(), &mut index) }))?;
    Ok(index == EXTENSIBLE_ARRAY && dataset.space()?.maxdims().iter().skip(1).any(Option::is_none))
}

/// What can be read: all of an attribute, or the selected elements of a dataset.
#[derive(Clone, Copy)]
pub(super) enum Stored<'a> {
    Attribute(&'a Attribute),
    Dataset(&'a Dataset, &'a Dataspace),
}

impl Stored<'_> {
    pub fn len(self) -> usize {
        match self {
            Self::Attribute(attribute) => attribute.size(),
            Self::Dataset(_, selection) => selection.selection_size(),
        }
    }

    /// Converts the elements to `dtype` and puts them in `out`, which they must fill.
    pub fn read(self, dtype: &Datatype, out: &mut [u8]) -> Result<()> {
        if self.len().checked_mul(dtype.size()) != Some(out.len()) {
            return Err("the selection is not of the size expected".into());
        }
        let out = out.as_mut_ptr().cast();
        sync(|| match self {
            Self::Attribute(attribute) => {
                // SAFETY: the ids are live, and `out` has room for every element.
                h5check(unsafe { h5a::H5Aread(attribute.id(), dtype.id(), out) })
            }
            Self::Dataset(dataset, selection) => {
                let memory = Dataspace::try_new(self.len())?;
                let (from, to) = (selection.id(), memory.id());
                // SAFETY: as above.
                h5check(unsafe {
                    h5d::H5Dread(dataset.id(), dtype.id(), to, from, H5P_DEFAULT, out)
                })
            }
        })?;
        Ok(())
    }
}

/// Writes the selected elements of a dataset, from elements of `dtype`.
///
/// # Safety
///
/// Where `dtype` has a string, `bytes` must have a pointer to one that ends in NUL.
pub(super) unsafe fn write(
    dataset: &Dataset,
    selection: &Dataspace,
    dtype: &Datatype,
    bytes: &[u8],
) -> Result<()> {
    let len = selection.selection_size();
    if len.checked_mul(dtype.size()) != Some(bytes.len()) {
        return Err("the selection is not of the size expected".into());
    }
    let (memory, bytes) = (Dataspace::try_new(len)?, bytes.as_ptr().cast());
    sync(|| {
        // SAFETY: the ids are live, `bytes` has every element, and the caller vouches for its
        // pointers.
        h5check(unsafe {
            h5d::H5Dwrite(dataset.id(), dtype.id(), memory.id(), selection.id(), H5P_DEFAULT, bytes)
        })
    })
    .map(drop)
}

/// Stores the chunk whose first element is at `start`, as its filters would have left it.
pub(super) fn write_chunk(dataset: &Dataset, start: &[u64], bytes: &[u8]) -> Result<()> {
    assert_eq!(start.len(), dataset.ndim());
    let (start, len, bytes) = (start.as_ptr(), bytes.len(), bytes.as_ptr().cast());
    sync(|| {
        // SAFETY: the id is live, `start` has a number for each axis, and `len` bytes are there.
        h5check(unsafe { h5d::H5Dwrite_chunk(dataset.id(), H5P_DEFAULT, 0, start, len, bytes) })
    })
    .map(drop)
}

/// A record with a single field. Reading records as this picks out that field.
pub(super) fn record_of(field: &str, dtype: &Datatype) -> Result<Datatype> {
    let field = std::ffi::CString::new(field).map_err(|error| error.to_string())?;
    // SAFETY: the new id is handed to one owner, and the field fills the record exactly.
    sync(|| unsafe {
        let id = h5check(h5t::H5Tcreate(h5t::H5T_class_t::H5T_COMPOUND, dtype.size()))?;
        let record: Datatype = hdf5::from_id(id)?;
        h5check(h5t::H5Tinsert(id, field.as_ptr(), 0, dtype.id()))?;
        Ok(record)
    })
}

/// Extends libhdf5, once. It fails in a process that could only wait for its lock for ever.
pub(super) fn prepare() -> io::Result<()> {
    static PREPARED: Once = Once::new();
    static IS_STUCK: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        IS_STUCK.store(hdf5_sys::LOCK.is_locked(), Relaxed);
    }
    if IS_STUCK.load(Relaxed) {
        return Err(io::Error::other(
            "this process was forked while another thread was in libhdf5, and so can't use it; \
             spawn it instead, or fork when that thread is done",
        ));
    }
    PREPARED.call_once(|| {
        // SAFETY: the handler is static, and only copies a flag.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        register_zstd();
        register_raw_references();
    });
    Ok(())
}

/// Lets a string of variable length be read as opaque bytes, which are its reference to the heap.
fn register_raw_references() {
    extern "C" fn leave_alone(
        from: hid_t,
        to: hid_t,
        _state: *mut h5t::H5T_cdata_t,
        _count: usize,
        _stride: usize,
        _background_stride: usize,
        _buffer: *mut c_void,
        _background: *mut c_void,
        _settings: hid_t,
    ) -> herr_t {
        // SAFETY: libhdf5 checks the ids, and the caller holds its lock.
        unsafe { -herr_t::from(h5t::H5Tget_size(from) != h5t::H5Tget_size(to)) }
    }

    if let (Ok(from), Ok(to)) = (Datatype::from_type::<VarLenAscii>(), Datatype::opaque(1)) {
        let (kind, name) = (h5t::H5T_pers_t::H5T_PERS_SOFT, c"raw reference".as_ptr());
        // SAFETY: the ids are live, and the function is static.
        sync(|| unsafe { h5t::H5Tregister(kind, name, from.id(), to.id(), Some(leave_alone)) });
    }
}

/// Teaches libhdf5 to inflate Zstandard, which anndata's docs suggest and which it applies to names
/// too.
fn register_zstd() {
    unsafe extern "C" fn inflate(
        _flags: c_uint,
        _settings_len: usize,
        _settings: *const c_uint,
        len: usize,
        capacity: *mut usize,
        buffer: *mut *mut c_void,
    ) -> usize {
        // SAFETY: libhdf5 passes `len` bytes in a buffer of its own allocator's, for us to replace.
        unsafe {
            let packed = std::slice::from_raw_parts((*buffer).cast(), len);
            let Ok(Some(size @ 1..=0xffff_ffff)) = zstd::zstd_safe::get_frame_content_size(packed)
            else {
                return 0;
            };
            let Ok(bytes) = zstd::bulk::decompress(packed, size as usize) else { return 0 };
            let out = H5allocate_memory(bytes.len(), 0);
            if out.is_null() {
                return 0;
            }
            out.copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len());
            H5free_memory(buffer.replace(out));
            *capacity = bytes.len();
            bytes.len()
        }
    }

    let class = H5Z_class2_t {
        version: H5Z_CLASS_T_VERS as _,
        id: ZSTD_FILTER,
        decoder_present: 1,
        name: c"zstd".as_ptr(),
        filter: Some(inflate),
        ..Default::default()
    };
    // SAFETY: libhdf5 copies the class, whose name and function are static.
    sync(|| unsafe { H5Zregister((&raw const class).cast()) });
}

/// The number of bytes that an LZF chunk inflates to, if it is sound and fits.
pub(super) fn inflate_lzf(packed: &[u8], out: &mut [u8]) -> Option<usize> {
    let (from, to) = (u32::try_from(packed.len()).ok()?, u32::try_from(out.len()).ok()?);
    // liblzf reads a byte before it checks for the end.
    packed.first()?;
    // SAFETY: it keeps within the two lengths.
    let len = unsafe {
        lzf_sys::lzf_decompress(packed.as_ptr().cast(), from, out.as_mut_ptr().cast(), to)
    };
    (len > 0).then_some(len as usize)
}

/// The number of bytes that a Blosc chunk inflates to, if it is sound and fits.
pub(super) fn inflate_blosc(packed: &[u8], out: &mut [u8]) -> Option<usize> {
    let from = packed.as_ptr().cast();
    // SAFETY: Blosc documents that a buffer which passes validation is safe to decompress, and the
    // `ctx` call shares no state between threads.
    unsafe {
        (blosc_src::blosc_cbuffer_validate(from, packed.len(), &mut 0) == 0).then_some(())?;
        blosc_src::blosc_decompress_ctx(from, out.as_mut_ptr().cast(), out.len(), 1).try_into().ok()
    }
}
