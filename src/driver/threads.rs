//! Threads and locks that do not disturb the host's process.
#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::{io, ptr};

/// The thread has every signal blocked, so the host's handlers run only on the host's threads.
pub(super) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let (mut all, mut old) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` reads it and initialises `old`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), old.as_mut_ptr());
    }
    let thread = Builder::new().name(name.into()).spawn(work);
    // SAFETY: `old` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, old.as_ptr(), ptr::null_mut()) };
    thread
}

/// Keeps whatever shared object holds this code mapped after `dlclose`, since threads may be in it.
pub(super) fn pin_code() {
    // SAFETY: it only reads the process's auxiliary vector.
    let program = object_at(unsafe { libc::getauxval(libc::AT_PHDR) } as *const _);
    // The program is never unmapped, and `dlopen` would search every library path for its name.
    let is_shared = |own: &libc::Dl_info| program.is_none_or(|it| it.dli_fbase != own.dli_fbase);
    if let Some(own) = object_at(pin_code as *const _).filter(is_shared) {
        // SAFETY: the name is a C string that lives while this code is mapped. With `RTLD_NOLOAD`,
        // `dlopen` runs no new code.
        unsafe {
            libc::dlopen(own.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE)
        };
    }
}

fn object_at(address: *const libc::c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: `dladdr` takes any address, and initialises `info` when it succeeds.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

/// Ignores poisoning: a panic closes the node that it hit, so the data is still safe to read.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
