//! Finds the source lines of instructions, through inlined calls.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use addr2line::Loader;
use coxa_check::record::Frame;
use coxa_isa::Decoder;
use coxa_object::CodeObject;
use coxa_runtime::display_name;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};

const MAX_LOCATIONS: usize = 8;

pub struct Location {
    pub function: Option<String>,
    /// A file and a line.
    pub source: Option<(String, u32)>,
    /// What stands for the source where there is none.
    pub machine: String,
}

impl Location {
    pub fn source_line(&self) -> Option<String> {
        let (file, line) = self.source.as_ref()?;
        // The name comes from the binary, and a device or a pipe would have no end.
        fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
        Some(
            String::from_utf8_lossy(&fs::read(file).ok()?)
                .lines()
                .nth(line.checked_sub(1)? as usize)?
                .trim()
                .into(),
        )
    }

    /// In HIP's headers, the compiler's or the device library, or in the stub that the compiler makes for a launch.
    fn is_plumbing(&self) -> bool {
        let in_header = |(file, _): &(String, u32)| {
            ["/include/hip/", "/lib/clang/", "/include/c++/"].iter().any(|part| file.contains(part))
        };
        let is_generated = |name: &String| {
            name.contains("__device_stub__") || name.starts_with("__ockl") || name.starts_with("__ocml")
        };
        self.source.as_ref().is_some_and(in_header) || self.function.as_ref().is_some_and(is_generated)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.source, &self.function) {
            (Some((file, line)), Some(function)) => write!(formatter, "{file}:{line} in {function}"),
            (Some((file, line)), None) => write!(formatter, "{file}:{line}"),
            (None, _) => formatter.write_str(&self.machine),
        }
    }
}

#[derive(Default)]
pub struct Symbols {
    loaders: HashMap<PathBuf, Option<Loader>>,
    objects: HashMap<PathBuf, Option<CodeObject>>,
    host_functions: HashMap<PathBuf, Vec<(Range<u64>, String)>>,
}

impl Symbols {
    /// The program's own frames, as far as `main`.
    pub fn locate(&mut self, frames: &[Frame]) -> Vec<Location> {
        let mut all: Vec<Location> = frames.iter().flat_map(|frame| self.locations_of(frame)).collect();
        if !all.iter().all(Location::is_plumbing) {
            all.retain(|location| !location.is_plumbing());
        }
        let main = all.iter().position(|location| location.function.as_deref() == Some("main"));
        all.truncate(main.map_or(MAX_LOCATIONS, |main| MAX_LOCATIONS.min(main + 1)));
        all
    }

    fn locations_of(&mut self, frame: &Frame) -> Vec<Location> {
        let (symbol, machine) =
            if frame.is_device { self.instruction(frame) } else { self.host_symbol(frame) };
        let mut found = Vec::new();
        if let Some(Ok(mut inlined)) =
            self.loader(&frame.file).map(|loader| loader.find_frames(frame.address))
        {
            while let Ok(Some(inner)) = inlined.next() {
                let function =
                    inner.function.and_then(|name| name.raw_name().ok().map(|name| display_name(&name)));
                let source = inner
                    .location
                    .and_then(|place| Some((place.file?.into(), place.line.filter(|&line| line > 0)?)));
                found.push(Location {
                    function: function.or_else(|| symbol.clone()),
                    source,
                    machine: machine.clone(),
                });
            }
        }
        found.retain(|location| location.source.is_some());
        if found.is_empty() { vec![Location { function: symbol, source: None, machine }] } else { found }
    }

    fn loader(&mut self, file: &Path) -> Option<&Loader> {
        self.loaders.entry(file.into()).or_insert_with(|| Loader::new(file).ok()).as_ref()
    }

    fn host_symbol(&mut self, frame: &Frame) -> (Option<String>, String) {
        let functions = self
            .host_functions
            .entry(frame.file.clone())
            .or_insert_with(|| host_functions(&frame.file).unwrap_or_default());
        // In a stripped file, the nearest symbol is often another function's.
        let holder = functions.iter().find(|(addresses, _)| addresses.contains(&frame.address));
        let symbol = holder.map(|(_, name)| display_name(name));
        let place = format!("{}+{:#x}", frame.file.display(), frame.address);
        (symbol.clone(), symbol.map_or_else(|| place.clone(), |symbol| format!("{place} in {symbol}")))
    }

    fn instruction(&mut self, frame: &Frame) -> (Option<String>, String) {
        let load = || CodeObject::parse(fs::read(&frame.file).ok()?).ok();
        let described =
            self.objects.entry(frame.file.clone()).or_insert_with(load).as_ref().and_then(|object| {
                let kernels = object.kernels().iter().map(|kernel| (kernel.entry, &kernel.name));
                let symbols = kernels
                    .chain(object.functions().iter().map(|function| (function.address, &function.name)));
                let (start, name) = symbols.filter(|&(start, _)| start <= frame.address).max()?;
                let decoder = Decoder::new(object.target(), object.kernels().first()?.descriptor.wave_size());
                let text = decoder.print(&decoder.decode(object.code_at(frame.address)?).ok()?);
                Some((
                    Some(display_name(name)),
                    format!("{}+{:#x}: {text}", display_name(name), frame.address - start),
                ))
            });
        described.unwrap_or_else(|| (None, format!("{:#x}", frame.address)))
    }
}

fn host_functions(path: &Path) -> Option<Vec<(Range<u64>, String)>> {
    let contents = ReadCache::new(fs::File::open(path).ok()?);
    let file = object::File::parse(&contents).ok()?;
    let symbols = file.symbols().chain(file.dynamic_symbols());
    let functions = symbols.filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(|symbol| {
        Some((symbol.address()..symbol.address().checked_add(symbol.size())?, symbol.name().ok()?.into()))
    });
    Some(functions.collect())
}
