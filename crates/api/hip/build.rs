fn main() {
    // Threads and signal handlers outlive a `dlclose`, so the library must stay.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete,-soname,libcoxa_hip.so");
    // Keeps thread-locals from needing the dynamic loader's lock: see `coxa_host`'s threads.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
    println!("cargo::rerun-if-changed=build.rs");
}
