//! Host files, bundles and compressed bundles.
#![no_main]

use coxa_isa::Target;
use coxa_object::{Bundle, container_length, find_containers};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = container_length(|offset, buffer| {
        bytes.get(offset..offset + buffer.len()).map(|part| buffer.copy_from_slice(part)).is_some()
    });
    for container in find_containers(bytes.to_vec()).unwrap_or_default() {
        let Ok(bundle) = Bundle::parse(container) else { continue };
        if let Ok(object) = bundle.choose(Target::ALL[0]).and_then(|(entry, _)| entry.load()) {
            coxa_fuzz::exercise(&object);
        }
    }
});
