//! The decoder and printer. The first byte picks the target and the wave size.
#![no_main]

use coxa_isa::{Decoder, Target, WaveSize};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, code)) = bytes.split_first() else { return };
    let target = Target::ALL[usize::from(choice >> 1) % Target::ALL.len()];
    let decoder = Decoder::new(target, if choice & 1 == 0 { target.native_wave_size() } else { WaveSize::Wave64 });
    match decoder.decode(code) {
        Ok(instruction) => {
            let text = decoder.print(&instruction);
            let alone = decoder.decode(&code[..instruction.size.into()]).expect("it needs only its own bytes");
            assert_eq!(decoder.print(&alone), text);
        }
        Err(error) => assert!(!error.to_string().is_empty()),
    }
});
