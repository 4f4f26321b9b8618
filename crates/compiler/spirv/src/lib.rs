//! Translates `amdgcnspirv` code back to LLVM IR for an AMD GPU. Part of Coxa's implementation, with no stable API.
//!
//! Such code is clang's unoptimised IR in SPIR-V's notation. It calls AMDGPU's intrinsics and the device libraries
//! by name. LLVM's own reader checks the text that is written here, so only what could hang or panic is checked.

mod calls;
mod constants;
mod error;
mod expressions;
mod functions;
mod library;
mod lines;
mod memory;
mod module;
mod names;
mod types;

pub use constants::Processor;
pub use error::SpirvError;

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::lines::Lines;
use crate::module::{Id, Module};

/// The most text that a module's constants may take. Nested ones can repeat each other.
const MAX_CONSTANT_BYTES: usize = 1 << 30;

const HEADER: &str = "target triple = \"amdgcn-amd-amdhsa\"\n\
    !llvm.module.flags = !{!0, !1}\n\
    !0 = !{i32 1, !\"amdhsa_code_object_version\", i32 500}\n\
    !1 = !{i32 2, !\"Debug Info Version\", i32 3}\n";

/// The text of an LLVM module.
pub fn translate(bytes: &[u8], processor: &Processor<'_>) -> Result<String> {
    let words = module::words(bytes)?;
    let module = Module::parse(&words)?;
    let mut translator = Translator {
        module: &module,
        processor,
        texts: FxHashMap::default(),
        declarations: BTreeSet::new(),
        lines: Lines::default(),
        temporaries: 0,
        output: HEADER.into(),
    };
    translator.name_symbols()?;
    translator.write_types()?;
    translator.write_constants_and_variables()?;
    module.functions.iter().try_for_each(|function| translator.write_function(function))?;
    let Translator { mut output, declarations, lines, .. } = translator;
    output.extend(declarations);
    Ok(output + &lines.finish())
}

struct Translator<'a> {
    module: &'a Module<'a>,
    processor: &'a Processor<'a>,
    /// How each type, constant, variable and function is written.
    texts: FxHashMap<Id, String>,
    /// Of the functions that are called and not defined.
    declarations: BTreeSet<String>,
    lines: Lines,
    temporaries: usize,
    output: String,
}

impl Translator<'_> {
    /// Writes an instruction.
    fn emit(&mut self, text: impl AsRef<str>) {
        self.output.extend(["  ", text.as_ref(), self.lines.location(), "\n"]);
    }

    /// Writes an instruction, and returns the name of its result.
    fn temporary(&mut self, text: impl AsRef<str>) -> String {
        self.temporaries += 1;
        let name = format!("%x{}", self.temporaries);
        self.emit(format!("{name} = {}", text.as_ref()));
        name
    }

    fn value(&self, id: Id) -> String {
        self.texts.get(&id).cloned().unwrap_or_else(|| format!("%v{id}"))
    }

    /// A value after its type, as most operands are written.
    fn typed(&self, id: Id) -> Result<String> {
        Ok(format!("{} {}", self.ty(self.module.type_of(id)?)?, self.value(id)))
    }

    fn typed_list(&self, ids: &[Id]) -> Result<String> {
        Ok(ids.iter().map(|&id| self.typed(id)).collect::<Result<Vec<_>>>()?.join(", "))
    }
}
