//! Structs that the library allocates for C, together with the memory that their fields point at.

use super::status::free;

/// C gets a pointer to the first field, and hands it back to be freed.
#[repr(C)]
pub(super) struct Exported<Public, Storage> {
    pub public: Public,
    pub storage: Storage,
}

impl<Public, Storage> Exported<Public, Storage> {
    pub fn into_raw(self) -> *mut Public {
        Box::into_raw(Box::new(self)).cast()
    }

    /// # Safety
    /// `pointer` is null, or came from this type's [`Exported::into_raw`] and has not been freed.
    pub unsafe fn free(pointer: *mut Public) {
        // SAFETY: the caller's promise; the pointer was made from a box of this type.
        free((!pointer.is_null()).then(|| unsafe { Box::from_raw(pointer.cast::<Self>()) }));
    }
}

/// Ends `data` with a zero, and returns its address and its size without that.
pub(super) fn terminate(data: &mut Vec<u8>) -> (*const u8, usize) {
    if data.is_empty() {
        return (c"".as_ptr().cast(), 0);
    }
    data.reserve_exact(1);
    data.push(0);
    (data.as_ptr(), data.len() - 1)
}
