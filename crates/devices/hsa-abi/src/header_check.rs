//! Compiles static assertions against HSA's headers. They are ROCm 7.2's if those could be had, else 6's.

use std::fmt::Display;
use std::process::Command;

use coxa_testkit::{output_of, tempdir, toolchain_folder};

const HEADERS: [&str; 5] =
    ["hsa.h", "hsa_ext_amd.h", "hsa_ven_amd_loader.h", "amd_hsa_queue.h", "amd_hsa_signal.h"];

const KEYWORDS: [&str; 4] = ["static_assert", "sizeof", "alignof", "offsetof"];

#[derive(Default)]
pub struct HeaderCheck {
    assertions: String,
}

impl HeaderCheck {
    pub fn number(&mut self, expression: &str, value: impl Display) {
        self.assertions += &format!("static_assert({expression} == {value});\n");
    }

    pub fn structure<T>(&mut self, c_name: &str) {
        self.number(&format!("sizeof({c_name})"), size_of::<T>());
        self.number(&format!("alignof({c_name})"), align_of::<T>());
    }

    /// The C fields must divide the `T` at `offset` equally, in order.
    pub fn field<T>(&mut self, c_name: &str, c_fields: &[&str], offset: usize) {
        for (index, c_field) in c_fields.iter().enumerate() {
            let bytes = size_of::<T>() / c_fields.len();
            self.number(&format!("offsetof({c_name}, {c_field})"), offset + index * bytes);
            self.number(&format!("sizeof((({c_name}*)0)->{c_field})"), bytes);
        }
    }

    pub fn run(self) {
        let newest = Some(toolchain_folder().join("hsa7/include/hsa")).filter(|it| it.exists());
        let headers = newest.clone().unwrap_or(toolchain_folder().join("hsa6/include/hsa"));
        assert!(
            headers.exists(),
            "{} is missing; scripts/hip-toolchain unpacks it from libhsa-runtime-dev 6.4",
            headers.display()
        );
        let folder = tempdir().unwrap();
        let source = folder.path().join("check.cpp");
        let includes = HEADERS.map(|name| format!("#include \"{}\"\n", headers.join(name).display()));
        let text = HEADERS.map(|name| std::fs::read_to_string(headers.join(name)).unwrap()).concat();
        let is_declared = |assertion: &&str| {
            let words = assertion.split(|it: char| !it.is_alphanumeric() && it != '_');
            let is_name = |word: &&str| word.starts_with(char::is_alphabetic) && !KEYWORDS.contains(word);
            newest.is_some() || words.filter(is_name).all(|word| text.contains(word))
        };
        let assertions: String = self.assertions.split_inclusive('\n').filter(is_declared).collect();
        std::fs::write(&source, includes.concat() + &assertions).unwrap();
        output_of(Command::new("c++").args(["-std=c++17", "-fsyntax-only"]).arg(source));
    }
}
