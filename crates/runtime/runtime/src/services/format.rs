//! Formats a kernel's printf as C does, trusting neither the format nor the arguments.

use std::ffi::{CString, c_char, c_int};

/// A larger width or precision is cut to this.
const MAX_FIELD_WIDTH: i64 = 1 << 20;

/// Numbers take eight bytes each. Strings are inline, terminated and padded to eight.
pub(super) struct Arguments<'a>(pub &'a [u8]);

impl<'a> Arguments<'a> {
    pub fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u64::from_le_bytes(*word))
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.0.iter().position(|&byte| byte == 0)?;
        let string = &self.0[..length];
        self.0 = self.0.get((length + 1).next_multiple_of(8)..).unwrap_or_default();
        Some(string)
    }
}

/// Appends the text and returns its length. A conversion that is unknown, or has no argument, is copied.
pub(super) fn format(mut template: &[u8], mut arguments: Arguments<'_>, text: &mut Vec<u8>) -> usize {
    let start = text.len();
    while let Some(percent) = template.iter().position(|&byte| byte == b'%') {
        text.extend(&template[..percent]);
        let mut rest = &template[percent + 1..];
        if convert(&mut rest, &mut arguments, text).is_none() {
            text.extend(&template[percent..template.len() - rest.len()]);
        }
        template = rest;
    }
    text.extend(template);
    text.len() - start
}

/// Reads one conversion, after its `%`, and rebuilds it for the C library with the types really passed.
fn convert(template: &mut &[u8], arguments: &mut Arguments<'_>, text: &mut Vec<u8>) -> Option<()> {
    let flags = take_while(template, |byte| b"-+ #0'".contains(byte));
    let width = number(template, arguments)?;
    let precision = match template.strip_prefix(b".") {
        Some(rest) => {
            *template = rest;
            number(template, arguments)?
        }
        None => -1,
    };
    let length = take_while(template, |byte| b"hlLqjzt".contains(byte));
    let conversion = *template.split_off_first()?;
    let is_wide = length.first().is_some_and(|&modifier| modifier != b'h');

    // Passes the value to `snprintf` with the type that `$length` and the conversion call for.
    macro_rules! append {
        ($length:expr, $value:expr) => {{
            let specification = CString::new([b"%", flags, b"*.*", $length, &[conversion]].concat()).ok()?;
            let value = $value;
            // SAFETY: the specification has one conversion, whose width, precision and value follow it.
            append_with(text, |buffer, size| unsafe {
                libc::snprintf(buffer, size, specification.as_ptr(), width, precision, value)
            })
        }};
    }
    match conversion {
        b'%' => text.push(b'%'),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if is_wide => append!(b"ll", arguments.word()?),
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if matches!(length, b"" | b"h" | b"hh") => {
            append!(length, arguments.word()? as c_int)
        }
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
            append!(b"", f64::from_bits(arguments.word()?))
        }
        b'c' => append!(b"", arguments.word()? as c_int),
        b'p' => append!(b"", arguments.word()? as *const c_char),
        b's' => {
            let string = CString::new(arguments.string()?).ok()?;
            append!(b"", string.as_ptr())
        }
        // The count cannot be stored into the kernel's variable.
        b'n' => drop(arguments.word()?),
        _ => return None,
    }
    Some(())
}

/// A width or precision: digits, none for zero, or `*` for an argument.
fn number(template: &mut &[u8], arguments: &mut Arguments<'_>) -> Option<c_int> {
    let value = if let Some(rest) = template.strip_prefix(b"*") {
        *template = rest;
        i64::from(arguments.word()? as i32)
    } else {
        let digits = take_while(template, u8::is_ascii_digit).iter();
        digits.fold(0, |value: i64, digit| (value * 10 + i64::from(digit - b'0')).min(MAX_FIELD_WIDTH))
    };
    Some(value.clamp(-MAX_FIELD_WIDTH, MAX_FIELD_WIDTH) as c_int)
}

fn take_while<'a>(bytes: &mut &'a [u8], is_wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *bytes) = bytes.split_at(bytes.iter().take_while(|byte| is_wanted(byte)).count());
    taken
}

/// `print` writes at most the given size, and returns the length that it needs.
fn append_with(text: &mut Vec<u8>, print: impl Fn(*mut c_char, usize) -> c_int) {
    let start = text.len();
    let length = print(std::ptr::null_mut(), 0).max(0) as usize;
    text.resize(start + length + 1, 0);
    print(text[start..].as_mut_ptr().cast(), length + 1);
    text.pop();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn formatted(template: &str, words: &[u64]) -> String {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut text = b"earlier".to_vec();
        let length = format(template.as_bytes(), Arguments(&bytes), &mut text);
        assert_eq!(length, text.len() - 7);
        String::from_utf8(text.split_off(7)).unwrap()
    }

    #[test]
    fn integers_take_the_size_that_their_conversion_names() {
        let all = [0xffff_ffff, 0x1ff, 0x1_8000, u64::MAX, 1 << 40];
        assert_eq!(formatted("%d %hhu %hd %ld %#zx", &all), "-1 255 -32768 -1 0x10000000000");
    }

    #[test]
    fn widths_and_precisions_can_be_arguments() {
        let words = [-6i32 as u32 as u64, 2, 1.5f64.to_bits(), 7];
        assert_eq!(formatted("[%*.*f] [%+05d] 100%%", &words), "[1.50  ] [+0007] 100%");
    }

    #[test]
    fn a_string_of_eight_letters_takes_two_words() {
        let words = [u64::from_le_bytes(*b"abcdefgh"), 0, b'x'.into(), 0x10];
        assert_eq!(formatted("%.7s %c %p", &words), "abcdefg x 0x10");
    }

    #[test]
    fn what_cannot_be_converted_is_copied() {
        assert_eq!(formatted("%y %1$d %n%d %s %*d %", &[0, 5]), "%y %1$d 5 %s %*d %");
        assert_eq!(formatted("%s", &[u64::MAX]), "%s");
    }

    #[test]
    fn a_huge_width_is_bounded() {
        assert_eq!(formatted("%99999999999999999999999d", &[1]).len() as i64, MAX_FIELD_WIDTH);
    }
}
