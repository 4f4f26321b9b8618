//! The MessagePack of the metadata note, put in place of that of an intact code object.
#![no_main]

use std::sync::LazyLock;

static INTACT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    std::fs::read(std::env::var_os("CODE_OBJECT").expect("CODE_OBJECT names a code object")).unwrap()
});

libfuzzer_sys::fuzz_target!(|metadata: &[u8]| {
    // A note is the sizes of its name and its contents, its type, the name and the contents.
    let name = INTACT.windows(8).position(|window| window == b"AMDGPU\0\0").unwrap();
    let room = u32::from_le_bytes(*INTACT[name - 8..].first_chunk().unwrap()) as usize;
    let mut bytes = INTACT.clone();
    bytes[name + 8..][..room].iter_mut().zip(metadata).for_each(|(byte, new)| *byte = *new);
    if let Ok(object) = coxa_object::CodeObject::parse(bytes) {
        coxa_fuzz::exercise(&object);
    }
});
