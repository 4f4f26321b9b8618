//! Compiles static assertions against HSA's headers. They are ROCm 6.4's, since 5.2's lack some attributes.

use std::fmt::Display;
use std::process::Command;

use coxa_testkit::{output_of, tempdir, toolchain_folder};

const HEADERS: [&str; 5] =
    ["hsa.h", "hsa_ext_amd.h", "hsa_ven_amd_loader.h", "amd_hsa_queue.h", "amd_hsa_signal.h"];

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
        let headers = toolchain_folder().join("hsa6/include/hsa");
        assert!(
            headers.exists(),
            "{} is missing; scripts/hip-toolchain unpacks it from libhsa-runtime-dev 6.4",
            headers.display()
        );
        let folder = tempdir().unwrap();
        let source = folder.path().join("check.cpp");
        let includes = HEADERS.map(|name| format!("#include \"{}\"\n", headers.join(name).display()));
        std::fs::write(&source, includes.concat() + &self.assertions).unwrap();
        output_of(Command::new("c++").args(["-std=c++17", "-fsyntax-only"]).arg(source));
    }
}
