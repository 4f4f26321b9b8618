//! Keeps a failure that repeats from flooding the terminal, and counts at exit what was left out.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, process};

use coxa_host::settings::AMD_LOG_LEVEL;
use coxa_host::sync::{RankedLock, rank};

use super::print_line;

const SHOWN_OF_EACH_CAUSE: u64 = 3;
/// Beyond this many, the cause that was seen least gives way.
const MAX_CAUSES: usize = 1000;

struct Repeats {
    cause: String,
    first_line: String,
    count: u64,
}

static SEEN: RankedLock<rank::Diagnostics, Vec<Repeats>> = RankedLock::new(Vec::new());
/// The process whose diagnoses those are. A forked child starts afresh.
static COUNTING_PROCESS: AtomicU32 = AtomicU32::new(0);

/// A library's finalisers run after the program's exit handlers and static destructors, whose calls may fail too.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = print_counts;

/// `words` is the part of the line that says what went wrong.
pub fn print(line: String, words: &str) {
    if AMD_LOG_LEVEL.value() > 0 {
        return print_line(line);
    }
    match count(cause_in(words), &line) {
        ..SHOWN_OF_EACH_CAUSE => print_line(line),
        SHOWN_OF_EACH_CAUSE => print_line(line + " (more like this are only counted)"),
        _ => {}
    }
}

fn count(cause: String, line: &str) -> u64 {
    let seen = &mut *SEEN.lock();
    if COUNTING_PROCESS.swap(process::id(), Relaxed) != process::id() {
        seen.clear();
    }
    if let Some(repeats) = seen.iter_mut().find(|repeats| repeats.cause == cause) {
        repeats.count += 1;
        return repeats.count;
    }
    if seen.len() == MAX_CAUSES
        && let Some(rarest) = (0..seen.len()).min_by_key(|&index| seen[index].count)
    {
        seen.remove(rarest).print_count();
    }
    seen.push(Repeats { cause, first_line: line.lines().next().unwrap_or_default().into(), count: 1 });
    1
}

extern "C" fn print_counts() {
    if COUNTING_PROCESS.load(Relaxed) == process::id() {
        mem::take(&mut *SEEN.lock()).iter().for_each(Repeats::print_count);
    }
}

impl Repeats {
    fn print_count(&self) {
        if self.count > SHOWN_OF_EACH_CAUSE {
            let example = self.first_line.trim_start_matches("coxa: ");
            print_line(format!("coxa: {} times in all, {example}", self.count));
        }
    }
}

/// Leaves out the values: handles, addresses, sizes and indexes. A number stays if it is part of a name, a path, a
/// template's arguments or a place in the source, because another kernel or line is another cause.
fn cause_in(words: &str) -> String {
    let mut cause = String::new();
    let mut template_depth = 0usize;
    let mut letters = words.chars().peekable();
    while let Some(letter) = letters.next() {
        let is_in_name = cause.ends_with(|last: char| last.is_alphanumeric() || "_:/".contains(last));
        let is_sign = letter == '-' && letters.peek().is_some_and(char::is_ascii_digit);
        if (letter.is_ascii_digit() || is_sign) && !is_in_name && template_depth == 0 {
            while letters.next_if(char::is_ascii_alphanumeric).is_some() {}
            cause.push('#');
            continue;
        }
        match letter {
            '<' if is_in_name => template_depth += 1,
            '>' => template_depth = template_depth.saturating_sub(1),
            _ => {}
        }
        cause.push(letter);
    }
    cause
}

#[test]
fn a_cause_keeps_names_and_places_but_not_values() {
    assert_eq!(
        cause_in("kernel k2<16, 4> accessed 0x7f3a, at a/1.hip:4, in thread (5, 30, 0) of gfx90a; -3 < 12"),
        "kernel k2<16, 4> accessed #, at a/1.hip:4, in thread (#, #, #) of gfx90a; # < #"
    );
}
