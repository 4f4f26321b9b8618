//! Writes the `Operation` enum: one variant for each operation in the opcode tables, with what its name states.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs, io};

/// The decoder makes each of these from two rows.
const COMPOUND: [&str; 7] = [
    "v_dual",
    "v_mfma_scale_f32_16x16x128_f8f6f4",
    "v_mfma_scale_f32_32x32x64_f8f6f4",
    "v_wmma_scale_f32_16x16x128_f8f6f4",
    "v_wmma_scale_f32_32x16x128_f4",
    "v_wmma_scale16_f32_16x16x128_f8f6f4",
    "v_wmma_scale16_f32_32x16x128_f4",
];

/// The operation of a line such as `vop2 0x034 v_add_u32=v_add_nc_u32 dst src0 src1`.
fn operation_in(line: &str) -> Option<&str> {
    let mut words = line.split_ascii_whitespace();
    let names_a_number = matches!(words.next()?, "hwreg" | "message" | "format");
    if names_a_number || !words.next()?.starts_with("0x") {
        return None;
    }
    words.next()?.rsplit('=').next()
}

/// The `DataType` that one word of a name stands for, as Rust.
fn data_type(word: &str) -> Option<String> {
    let variant = match word {
        "bf16" | "bf16f32" => "Bf16",
        "xf32" => "Xf32",
        "fp8" => "Fp8",
        "bf8" => "Bf8",
        "fp6" => "Fp6",
        "bf6" => "Bf6",
        "fp4" | "f4" => "Fp4",
        "f8f6f4" => "F8f6f4",
        _ => {
            let (letters, digits) = word.split_at(word.find(|letter: char| letter.is_ascii_digit())?);
            let variant = match letters {
                "b" => "Bits",
                "u" => "Unsigned",
                "i" => "Signed",
                "iu" => "EitherSign",
                "f" => "Float",
                _ => return None,
            };
            return Some(format!("DataType::{variant}({})", digits.parse::<u32>().ok()?));
        }
    };
    Some(format!("DataType::{variant}"))
}

/// The `MatrixShape` in a name such as `v_mfma_f32_32x32x4_2b_f16`, as Rust.
fn matrix_shape(name: &str) -> Option<String> {
    let dimensions = |word: &str| word.split('x').map(|part| part.parse().ok()).collect::<Option<Vec<u32>>>();
    let [rows, size, depth] = name.split('_').find_map(|word| dimensions(word)?.try_into().ok())?;
    let blocks = name.split('_').find_map(|word| word.strip_suffix('b')?.parse::<u32>().ok()).unwrap_or(1);
    Some(format!("MatrixShape {{ rows: {rows}, size: {size}, depth: {depth}, blocks: {blocks} }}"))
}

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=tables");
    let mut names = BTreeSet::from(COMPOUND.map(String::from));
    for entry in fs::read_dir("tables")? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "txt") {
            names.extend(fs::read_to_string(path)?.lines().filter_map(operation_in).map(String::from));
        }
    }
    let mut text = "operations! {\n".to_owned();
    for name in &names {
        let types: Vec<String> = name.split('_').filter_map(data_type).collect();
        let shape = matrix_shape(name).map_or("None".to_owned(), |shape| format!("Some({shape})"));
        text += &format!("    {name}: &[{}], {shape};\n", types.join(", "));
    }
    text += "}\n";
    fs::write(Path::new(&env::var_os("OUT_DIR").expect("Cargo sets it")).join("operations.rs"), text)
}
