//! A flag in memory that a process shares with all that it forks, and that outlives any of them.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

const SIZE: usize = size_of::<AtomicBool>();

/// The pointer never changes. It is atomic only so that threads may share it.
pub(super) struct SharedFlag(AtomicPtr<AtomicBool>);

impl SharedFlag {
    /// A flag that is not set, or `None` if there is no memory.
    pub fn new() -> Option<SharedFlag> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: a new mapping at an address of the kernel's choice touches no other memory.
        let page = unsafe { libc::mmap(ptr::null_mut(), SIZE, access, flags, -1, 0) };
        (page != libc::MAP_FAILED).then(|| SharedFlag(AtomicPtr::new(page.cast())))
    }

    pub fn set(&self) {
        self.flag().store(true, Ordering::SeqCst);
    }

    pub fn is_set(&self) -> bool {
        self.flag().load(Ordering::SeqCst)
    }

    fn flag(&self) -> &AtomicBool {
        // SAFETY: the page starts as zeros, stays mapped until the drop, and is used only as this.
        unsafe { &*self.0.load(Ordering::Relaxed) }
    }
}

impl Drop for SharedFlag {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.0.get_mut().cast(), SIZE) };
    }
}
