fn main() {
    // Threads and signal handlers outlive a `dlclose`, so the library must stay.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,libcoxa_hip.so");
    println!("cargo::rerun-if-changed=build.rs");
}
