//! Splits one line of the text into words, quoted strings and punctuation.

use crate::Type;

pub(super) fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "_.%$-".contains(letter)
}

/// What is left of a line.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'t>(pub &'t str);

impl<'t> Tokens<'t> {
    /// The next word or other character. It is empty at the end of the line, and at a comment.
    pub fn peek(&self) -> &'t str {
        let rest = self.0.trim_start();
        match rest.chars().next() {
            None | Some(';') => "",
            Some(first) if is_in_word(first) => &rest[..rest.find(|c| !is_in_word(c)).unwrap_or(rest.len())],
            Some(first) => &rest[..first.len_utf8()],
        }
    }

    fn advance(&mut self) -> &'t str {
        let token = self.peek();
        self.0 = &self.0.trim_start()[token.len()..];
        token
    }

    /// The token after the next.
    pub fn second(mut self) -> &'t str {
        self.advance();
        self.peek()
    }

    /// Moves past `token` if it comes next.
    pub fn take(&mut self, token: &str) -> bool {
        self.peek() == token && self.advance() == token
    }

    fn expected(&self, what: &str) -> String {
        match self.peek() {
            "" => format!("expected {what}, found the end of the line"),
            token => format!("expected {what}, found `{token}`"),
        }
    }

    pub fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.take(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn end(&self) -> Result<(), String> {
        if self.peek().is_empty() { Ok(()) } else { Err(self.expected("the end of the line")) }
    }

    pub fn word(&mut self, what: &str) -> Result<&'t str, String> {
        if self.peek().starts_with(is_in_word) { Ok(self.advance()) } else { Err(self.expected(what)) }
    }

    pub fn number(&mut self, ty: Type) -> Result<u64, String> {
        bits(self.word("a number")?, ty)
    }

    /// One or more items, with commas between them.
    pub fn list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let mut items = vec![item(self)?];
        while self.take(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        self.expect("[")?;
        if self.take("]") {
            return Ok(Vec::new());
        }
        let items = self.list(item)?;
        self.expect("]").map(|()| items)
    }

    /// A string in quotes, escaped as Rust's `Debug` does it.
    pub fn string(&mut self) -> Result<String, String> {
        self.expect("\"")?;
        let mut text = String::new();
        let mut letters = self.0.chars();
        loop {
            match letters.next().ok_or("the string has no closing quote")? {
                '"' => break,
                '\\' => text.push(unescape(&mut letters).ok_or("the string has a bad escape")?),
                letter => text.push(letter),
            }
        }
        self.0 = letters.as_str();
        Ok(text)
    }
}

fn unescape(letters: &mut std::str::Chars<'_>) -> Option<char> {
    Some(match letters.next()? {
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        'u' => {
            let (digits, rest) = letters.as_str().strip_prefix('{')?.split_once('}')?;
            *letters = rest.chars();
            char::from_u32(u32::from_str_radix(digits, 16).ok()?)?
        }
        letter @ ('"' | '\\') => letter,
        _ => return None,
    })
}

/// The bits of a decimal or hexadecimal integer, which may be negative, or of a decimal fraction as a float.
pub(super) fn bits(word: &str, ty: Type) -> Result<u64, String> {
    let integer = || {
        let size = word.strip_prefix('-').unwrap_or(word);
        let number = size.strip_prefix("0x").map_or(size.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
        match size == word {
            true => (number <= ty.all_ones()).then_some(number),
            false => (number <= ty.sign_bit()).then_some(number.wrapping_neg() & ty.all_ones()),
        }
    };
    let bits = match ty {
        Type::Void | Type::Words(_) => None,
        Type::I32 if word.contains('.') => word.parse().ok().map(|float: f32| float.to_bits().into()),
        Type::I64 if word.contains('.') => word.parse().ok().map(f64::to_bits),
        _ => integer(),
    };
    bits.ok_or_else(|| format!("`{word}` is not a number of type {ty}"))
}
