//! What the generators of random kernels share.

use std::env;
use std::ops::Range;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    #[expect(clippy::should_implement_trait, reason = "it never ends, so it gives no `Option`")]
    pub fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }

    pub fn wide(&mut self) -> u64 {
        u64::from(self.next()) << 32 | u64::from(self.next())
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.next() as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn one_in(&mut self, count: u32) -> bool {
        self.next().is_multiple_of(count)
    }
}

/// Replaces each capital letter that is a word by itself, from left to right.
pub fn fill_template(template: &str, mut part: impl FnMut(char) -> String) -> String {
    let in_word = |index: usize| {
        template.as_bytes().get(index).is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let fill = |(index, letter): (usize, char)| match letter {
        'A'..='Z' if !in_word(index.wrapping_sub(1)) && !in_word(index + 1) => part(letter),
        _ => letter.into(),
    };
    template.char_indices().map(fill).collect()
}

/// `COXA_TEST_SEEDS`, as in `100..200`.
pub fn test_seeds(usual: Range<u64>) -> Range<u64> {
    let parse = |text: String| {
        let (first, end) = text.split_once("..")?;
        Some(first.parse().ok()?..end.parse().ok()?)
    };
    env::var("COXA_TEST_SEEDS").map_or(Some(usual), parse).expect("COXA_TEST_SEEDS is like 100..200")
}

/// `COXA_TEST_TARGETS`, as in `gfx803 gfx1201`.
pub fn test_targets(usual: &[&str]) -> Vec<String> {
    env::var("COXA_TEST_TARGETS").unwrap_or(usual.join(" ")).split_whitespace().map(Into::into).collect()
}
