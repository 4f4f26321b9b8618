//! The names and linkage of functions and variables.

use rustc_hash::FxHashSet;
use spirv::{Decoration, LinkageType, Op};

use crate::Translator;
use crate::error::Result;
use crate::module::{Id, Module, string};

/// Any text as an LLVM string.
pub(crate) fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

impl Module<'_> {
    /// It is `None` for what only this module can see.
    pub fn linkage(&self, id: Id) -> Option<LinkageType> {
        let (_, rest) = string(self.decoration(id, Decoration::LinkageAttributes)?);
        // The only other kinds are weak.
        Some(LinkageType::from_u32(*rest.first()?).unwrap_or(LinkageType::LinkOnceODR))
    }

    pub fn name(&self, id: Id) -> Option<String> {
        let linked = || Some(string(self.decoration(id, Decoration::LinkageAttributes)?).0);
        let name =
            self.entry_points.get(&id).cloned().or_else(linked).or_else(|| self.names.get(&id).cloned())?;
        // LLVM's back end disguises the intrinsics that it does not know.
        Some(match name.strip_prefix("spirv.llvm_") {
            Some(rest) if self.linkage(id) == Some(LinkageType::Import) => {
                format!("llvm.{}", rest.replace('_', "."))
            }
            _ => name,
        })
    }
}

impl Translator<'_> {
    pub fn name_symbols(&mut self) -> Result<()> {
        let module = self.module;
        let variables =
            module.globals.iter().filter(|it| matches!(it.op, Op::Variable | Op::UntypedVariableKHR));
        let mut symbols: Vec<Id> =
            variables.chain(module.functions.iter().map(|it| &it.head)).map(|it| it.id).collect();
        // Names can repeat: some translators wrap each kernel in a function of the same name.
        symbols.sort_by_key(|id| (!module.entry_points.contains_key(id), module.linkage(*id).is_none()));
        let mut taken = FxHashSet::default();
        for id in symbols {
            let mut name =
                module.name(id).filter(|name| !name.is_empty()).unwrap_or_else(|| "unnamed".into());
            let is_declared = module.function(id).is_some_and(|function| function.body.is_empty());
            while !taken.insert(name.clone()) && !is_declared {
                name = format!("{name}.{id}");
            }
            self.texts.insert(id, format!("@{}", quoted(&name)));
        }
        Ok(())
    }
}
