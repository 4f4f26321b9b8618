//! The macros and files that the built-in headers could notice.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// What clang's own macros expand to, besides digits.
const PREDEFINED_WORDS: &str = "char short int long signed unsigned F L U";

#[derive(Serialize, Deserialize)]
pub(super) struct Footprint {
    /// Every run of letters and digits in the headers, with spaces between.
    words: String,
    /// Every name by which they may have looked for a file.
    sought: BTreeSet<PathBuf>,
}

impl Footprint {
    /// `None` if a file cannot be read, or tests for a header whose name it computes.
    pub fn of(included: &[OsString]) -> Option<Self> {
        let mut text = String::from(PREDEFINED_WORDS);
        let mut sought = BTreeSet::new();
        for file in included {
            text.push('\n');
            text += &String::from_utf8_lossy(&fs::read(file).ok()?);
            // A file was found by one of the ends of its path.
            let parts: Vec<_> = Path::new(file).iter().collect();
            sought.extend((1..parts.len()).map(|start| parts[start..].iter().collect()));
        }
        let text = text.replace("\\\r\n", "").replace("\\\n", "");
        for test in text.split("__has_include").skip(1) {
            if let Some(argument) = test.trim_start_matches("_next").trim_start().strip_prefix('(') {
                sought
                    .insert(argument.trim_start().strip_prefix(['<', '"'])?.split(['>', '"']).next()?.into());
            }
        }
        let words: HashSet<_> = words(&text).collect();
        Some(Self { words: Vec::from_iter(words).join(" "), sought })
    }

    /// Those of `names` that the preprocessor may have met, given the options that it had.
    pub fn names_met<'n>(&self, names: &[&'n str], options: &[&str]) -> Vec<&'n str> {
        if names.is_empty() {
            return Vec::new();
        }
        let values = options.iter().filter_map(|option| option.strip_prefix("-D")).flat_map(words);
        let known: HashSet<_> = self.words.split(' ').chain(values).collect();
        names.iter().copied().filter(|name| can_be_pasted(name, &known)).collect()
    }

    /// The files in `folder` that the headers would find if they searched it.
    pub fn found_in(&self, folder: &Path) -> impl Iterator<Item = PathBuf> {
        self.sought.iter().map(move |name| folder.join(name)).filter(|path| path.exists())
    }

    pub fn may_have_sought(&self, file: &Path) -> bool {
        self.sought.iter().any(|name| file.ends_with(name))
    }
}

pub(super) fn is_word_letter(letter: u8) -> bool {
    letter.is_ascii_alphanumeric() || letter == b'_'
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter| !u8::try_from(letter).is_ok_and(is_word_letter)).filter(|word| !word.is_empty())
}

/// Whether `name` is one of the words, or `##` could make it from them and from numbers such as `__LINE__`.
fn can_be_pasted(name: &str, words: &HashSet<&str>) -> bool {
    let is_piece = |piece: &str| words.contains(piece) || piece.bytes().all(|letter| letter.is_ascii_digit());
    let mut ends = vec![0];
    for end in 1..=name.len() {
        if ends.iter().any(|&start| is_piece(&name[start..end])) {
            ends.push(end);
        }
    }
    ends.last() == Some(&name.len())
}
