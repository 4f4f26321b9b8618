//! A timeline in the Trace Event format, which Perfetto opens.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Instant;

use coxa_host::fork::Owner;
use coxa_host::sync::{RankedLock, rank};

use crate::diagnostics;

/// The row of the timeline on which a span is drawn.
#[derive(Clone, Copy, Debug)]
pub enum Track {
    /// The calling thread's.
    Thread,
    Stream(u64),
}

struct Trace {
    started: Instant,
    process: u32,
    output: RankedLock<rank::Leaf, Option<Output>>,
}

struct Output {
    file: File,
    /// The bytes of the file before its closing bracket.
    length: u64,
    unwritten: String,
    /// How much to collect before writing. Zero once the process is exiting, since there may be no later chance.
    batch_bytes: usize,
}

static TRACE: OnceLock<Trace> = OnceLock::new();
static OWNER: Owner = Owner::new();

const BATCH_BYTES: usize = 64 << 10;

/// Above every thread ID that Linux gives out.
const FIRST_STREAM_TRACK: u64 = 1 << 24;

/// Starts recording. While another process writes to `path`, this one adds its ID to the name.
pub fn start(path: &Path) -> io::Result<()> {
    let process = std::process::id();
    let mut file = File::options().write(true).create(true).truncate(false).open(path)?;
    // SAFETY: the descriptor is open.
    if unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } != 0 {
        let mut name = path.as_os_str().to_owned();
        name.push(format!(".{process}"));
        file = File::create(name)?;
    }
    file.set_len(0)?;
    let unwritten =
        format!(r#"[{{"ph":"M","pid":{process},"name":"process_name","args":{{"name":"Coxa"}}}}"#);
    let mut output = Output { file, length: 0, unwritten, batch_bytes: BATCH_BYTES };
    output.flush()?;
    if TRACE.set(Trace { started: Instant::now(), process, output: RankedLock::new(Some(output)) }).is_ok() {
        OWNER.claim();
        // SAFETY: the handler takes no arguments, and this library is never unloaded.
        unsafe { libc::atexit(flush_at_exit) };
    }
    Ok(())
}

pub fn is_on() -> bool {
    TRACE.get().is_some()
}

/// Records something that began at `start` and ends now.
pub fn span(track: Track, category: &str, name: &str, details: &str, start: Instant) {
    let Some(trace) = TRACE.get() else { return };
    let row = match track {
        Track::Thread => coxa_host::thread_id(),
        Track::Stream(id) => FIRST_STREAM_TRACK + id,
    };
    let microseconds = start.saturating_duration_since(trace.started).as_secs_f64() * 1e6;
    let duration = start.elapsed().as_secs_f64() * 1e6;
    trace.add(|text| {
        let _ = write!(
            text,
            r#"{{"ph":"X","pid":{},"tid":{row},"ts":{microseconds:.3},"dur":{duration:.3},"cat":"{category}","name":"{}","args":{{"details":"{}"}}}}"#,
            trace.process,
            escape(name),
            escape(details),
        );
    });
}

pub(crate) fn name_stream(id: u64, device: usize) {
    let Some(trace) = TRACE.get() else { return };
    trace.add(|text| {
        let _ = write!(
            text,
            r#"{{"ph":"M","pid":{},"tid":{},"name":"thread_name","args":{{"name":"device {device} stream {id}"}}}}"#,
            trace.process,
            FIRST_STREAM_TRACK + id,
        );
    });
}

impl Trace {
    fn add(&self, write: impl FnOnce(&mut String)) {
        self.change(|output| {
            output.unwritten.push_str(",\n");
            write(&mut output.unwritten);
        });
    }

    fn change(&self, change: impl FnOnce(&mut Output)) {
        let mut slot = self.output.lock();
        let Some(output) = slot.as_mut() else { return };
        change(output);
        if output.unwritten.len() >= output.batch_bytes
            && let Err(cause) = output.flush()
        {
            diagnostics::print_warning(format_args!("the trace ends here: could not write it: {cause}"));
            *slot = None;
        }
    }
}

impl Output {
    /// Leaves the file complete, so that a program that dies later still has a timeline.
    fn flush(&mut self) -> io::Result<()> {
        let added = self.unwritten.len() as u64;
        self.unwritten.push_str("]\n");
        self.file.write_all_at(self.unwritten.as_bytes(), self.length)?;
        self.length += added;
        self.unwritten.clear();
        Ok(())
    }
}

extern "C" fn flush_at_exit() {
    // A forked child inherits this handler, but must not write to its parent's file.
    if let Some(trace) = TRACE.get().filter(|_| OWNER.is_this_process()) {
        trace.change(|output| output.batch_bytes = 0);
    }
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '"' | '\\' | ..' ' => escaped += &format!("\\u{:04x}", u32::from(letter)),
            _ => escaped.push(letter),
        }
    }
    escaped
}
