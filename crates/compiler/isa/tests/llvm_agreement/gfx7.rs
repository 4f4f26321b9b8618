//! LLVM cannot disassemble gfx7, so its assembler must turn the printer's text back into the same instruction.

use coxa_isa::{Decoder, Operands, Target, WaveSize};

use crate::Random;
use crate::targets::run;

const CHANGES: usize = 40;

#[test]
fn printed_instructions_assemble_to_the_same() {
    let target = Target::from_name("gfx700").unwrap();
    let decoder = Decoder::new(target, WaveSize::Wave64);
    let mut random = Random(7);
    let mut cases = Vec::new();
    for known in decoder.known_instructions().filter(|known| !known.is_graphics) {
        for example in known.examples.iter().copied().map(u128::from_le_bytes) {
            let is_among = |parts: &[&str]| parts.iter().any(|part| known.mnemonic.contains(part));
            // The text of these does not keep every bit.
            let changes = if is_among(&["swizzle", "setreg_imm"]) { 0 } else { CHANGES };
            let changed = (0..changes).map(|_| (random.mutate(example, 8), false));
            let words = [(example, !is_among(&["_gws_", "ordered", "writelane"]))];
            cases.extend(words.into_iter().chain(changed).filter_map(|(word, must_assemble)| {
                let instruction = decoder.decode(&word.to_le_bytes());
                assert!(instruction.is_ok() || !must_assemble, "{}", known.mnemonic);
                Some((instruction.ok().filter(|it| it.operands != Operands::Graphics)?, must_assemble))
            }));
        }
    }
    // A label marks each, since those that are refused leave no line.
    let lines = cases.iter().enumerate().map(|(index, (it, _))| format!("c{index}: {}\n", decoder.print(it)));
    let output =
        String::from_utf8(run("llvm-mc", target, &["-show-encoding"], &lines.collect::<String>()).stdout)
            .unwrap();
    let (mut agreed, mut wrong) = (0, Vec::new());
    for ((instruction, must_assemble), text) in
        cases.iter().zip(output.split("\nc").skip(output.find("c0:").unwrap().min(1)))
    {
        let printed = decoder.print(instruction);
        let Some((_, list)) = text.split_once("encoding: [") else {
            wrong.extend(must_assemble.then(|| format!("LLVM refuses {printed}")));
            continue;
        };
        let bytes = list
            .split(']')
            .next()
            .unwrap()
            .split(',')
            .map(|byte| u8::from_str_radix(&byte[2..], 16).unwrap());
        match decoder.decode(&bytes.collect::<Vec<_>>()).map(|again| decoder.print(&again)) {
            Ok(again) if again == printed => agreed += 1,
            // LLVM makes a small literal an inline constant.
            Ok(_)
                if printed.contains("0x")
                    && !must_assemble
                    && text.matches(",0x").count() < usize::from(instruction.size) - 1 => {}
            again => wrong.push(format!("{printed} became {again:?}")),
        }
    }
    assert!(wrong.is_empty(), "{} disagreements:\n{}", wrong.len(), wrong.join("\n"));
    assert!(agreed > 10_000, "{agreed}");
}
