//! Reads the words of an instruction: its operation, its operands and their types.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use super::tokens::Tokens;
use super::{numbered_ops, plain_ops};
use crate::{Op, Type};

/// An operand as it is written.
#[derive(Clone, Copy)]
pub struct Operand<'t> {
    /// In a phi, the predecessor.
    pub from: Option<&'t str>,
    pub word: &'t str,
    pub ty: Option<Type>,
}

/// Whether a word is the name of a value: `v` and a number, or anything after a `%`.
pub fn is_value(word: &str) -> bool {
    word.starts_with('%') || word.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok())
}

pub fn read_operand<'t>(tokens: &mut Tokens<'t>, in_phi: bool) -> Result<Operand<'t>, String> {
    let from = in_phi.then(|| tokens.word("a block")).transpose()?;
    if in_phi {
        tokens.expect(":")?;
    }
    Ok(Operand { from, word: tokens.word("an operand")?, ty: read_type(tokens)? })
}

/// Reads a colon and a type, if they come next.
pub fn read_type(tokens: &mut Tokens<'_>) -> Result<Option<Type>, String> {
    if !tokens.take(":") {
        return Ok(None);
    }
    let word = tokens.word("a type")?;
    let words = last_number(word).and_then(|count| u8::try_from(count).ok()).map(Type::Words);
    let mut types = [Type::I32, Type::Bool, Type::I64, Type::I16, Type::I8].into_iter().chain(words);
    types.find(|ty| ty.to_string() == word).map(Some).ok_or_else(|| format!("there is no type `{word}`"))
}

fn last_number(word: &str) -> Option<u64> {
    word.rsplit_once('.')?.1.parse().ok()
}

/// The operation that is printed as `word`.
pub fn operation(word: &str) -> Result<Op, String> {
    static PLAIN: LazyLock<FxHashMap<String, Op>> =
        LazyLock::new(|| plain_ops().into_iter().map(|op| (op.to_string(), op)).collect());
    let numbered = || numbered_ops(last_number(word)?).into_iter().find(|op| op.to_string() == word);
    PLAIN.get(word).copied().or_else(numbered).ok_or_else(|| format!("there is no operation `{word}`"))
}
