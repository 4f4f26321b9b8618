//! A code object's headers, symbols and relocations.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(object) = coxa_object::CodeObject::parse(bytes.to_vec()) {
        coxa_fuzz::exercise(&object);
    }
});
