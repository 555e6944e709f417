//! Gives the shared library a versioned name, which Cargo does not.

fn main() {
    // The number is `SWIMRING_ABI_VERSION`.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libswimring.so.1");
    println!("cargo::rerun-if-changed=build.rs");
}
