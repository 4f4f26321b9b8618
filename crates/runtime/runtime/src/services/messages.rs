//! Reassembles printf messages, which a lane sends to the host in pieces of up to seven words.

use rustc_hash::FxHashMap;

use super::format::{Arguments, format};
use super::hostcall::Payload;
use super::output::Output;

// The fields of a piece's first word, its descriptor.
const BEGIN: u64 = 1;
const END: u64 = 2;
const WORD_COUNT_SHIFT: u32 = 5;
const WORD_COUNT_MASK: u64 = 7;
const ID_SHIFT: u32 = 8;
const BELOW_ID: u64 = (1 << ID_SHIFT) - 1;

/// The rest of a longer message is dropped.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Part of the format in HIP's `__assert_fail`. A kernel gives no other sign that its trap is an assertion.
const ASSERTION_TEXT: &[u8] = b"Device-side assertion";

#[derive(Default)]
pub(super) struct Messages {
    unfinished: FxHashMap<u64, Vec<u8>>,
    last_id: u64,
    assertion_failed: bool,
}

impl Messages {
    pub fn receive(&mut self, lanes: &mut dyn Iterator<Item = &mut Payload>) {
        let mut output = Output::default();
        lanes.for_each(|piece| self.receive_piece(piece, &mut output));
        output.flush();
    }

    /// Whether a kernel has reported a failed `assert` since the last time this was asked.
    pub fn take_assertion(&mut self) -> bool {
        std::mem::take(&mut self.assertion_failed)
    }

    fn receive_piece(&mut self, piece: &mut Payload, output: &mut Output) {
        let [descriptor, words @ ..] = piece;
        if *descriptor & BEGIN != 0 {
            self.last_id += 1;
            *descriptor = *descriptor & BELOW_ID & !BEGIN | self.last_id << ID_SHIFT;
        }
        let id = *descriptor >> ID_SHIFT;
        let mut message = self.unfinished.remove(&id).unwrap_or_default();
        if message.len() < MAX_MESSAGE_BYTES {
            let count = (*descriptor >> WORD_COUNT_SHIFT & WORD_COUNT_MASK) as usize;
            message.extend(words[..count].iter().flat_map(|word| word.to_le_bytes()));
        }
        if *descriptor & END == 0 {
            self.unfinished.insert(id, message);
        } else {
            *descriptor = self.print(&message, output).map_or(u64::MAX, |length| length as u64);
        }
    }

    /// A message is a word whose low bit selects the standard error, the format, and the arguments.
    fn print(&mut self, message: &[u8], output: &mut Output) -> Option<usize> {
        let mut arguments = Arguments(message);
        let is_error = arguments.word()? & 1 != 0;
        let template = arguments.string()?;
        self.assertion_failed |=
            is_error && template.windows(ASSERTION_TEXT.len()).any(|it| it == ASSERTION_TEXT);
        Some(format(template, arguments, output.stream(is_error)))
    }
}
