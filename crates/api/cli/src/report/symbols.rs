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

use super::subscripts::indexed_name;

const MAX_FRAMES: usize = 8;
/// How many dwords before and after an instruction that has no line are searched for one that has.
const NEARBY_DWORDS: u64 = 256;

#[derive(Default)]
pub struct Location {
    pub function: Option<String>,
    /// A file and a line.
    pub source: Option<(String, u32)>,
    /// From 1, or zero if it is not known.
    column: u32,
    /// Whether the line is a neighbouring instruction's, since the compiler merged this one from several.
    pub is_near: bool,
    /// Whether its code was built without `-g`.
    pub lacks_debug_info: bool,
    /// Shown where there is no source: a symbol or file with an offset, and for a kernel the instruction.
    pub address: String,
}

impl Location {
    pub fn source_line(&self) -> Option<String> {
        let (file, line) = self.source.as_ref()?;
        // The name comes from the binary, and a device or a pipe would have no end.
        fs::metadata(file).ok().filter(fs::Metadata::is_file)?;
        Some(
            String::from_utf8_lossy(&fs::read(file).ok()?).lines().nth(line.checked_sub(1)? as usize)?.into(),
        )
    }

    /// Whether the source shows an access here to the array with this name.
    pub fn indexes(&self, array: &str) -> bool {
        !self.is_near
            && self.source_line().is_some_and(|line| indexed_name(&line, self.column) == Some(array))
    }

    /// Whether it is in HIP's or the compiler's headers, the device library, or a launch stub that the compiler made.
    fn is_library_code(&self) -> bool {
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
            (None, _) => formatter.write_str(&self.address),
        }
    }
}

#[derive(Default)]
pub struct Symbolizer {
    loaders: HashMap<PathBuf, Option<Loader>>,
    objects: HashMap<PathBuf, Option<CodeObject>>,
    host_functions: HashMap<PathBuf, Vec<(Range<u64>, String)>>,
}

impl Symbolizer {
    /// The program's own frames, as far as `main`.
    pub fn locate(&mut self, frames: &[Frame]) -> Vec<Location> {
        let mut all: Vec<Location> = frames.iter().flat_map(|frame| self.locations_of(frame)).collect();
        if !all.iter().all(Location::is_library_code) {
            all.retain(|location| !location.is_library_code());
        }
        let main = all.iter().position(|location| location.function.as_deref() == Some("main"));
        all.truncate(main.map_or(MAX_FRAMES, |main| MAX_FRAMES.min(main + 1)));
        all
    }

    fn locations_of(&mut self, frame: &Frame) -> Vec<Location> {
        let (symbol, address) =
            if frame.is_device { self.device_symbol(frame) } else { self.host_symbol(frame) };
        let file = Path::new(&frame.file);
        let mut found = self.inlined_frames(file, frame.address);
        let lacks_debug_info = found.is_empty() && self.loader(file).is_some();
        if frame.is_device && found.first().is_some_and(|innermost| innermost.source.is_none()) {
            let nearby = (1..=NEARBY_DWORDS)
                .flat_map(|dwords| [frame.address + 4 * dwords, frame.address.saturating_sub(4 * dwords)]);
            let functions =
                |frames: &[Location]| frames.iter().map(|it| it.function.clone()).collect::<Vec<_>>();
            // Another instruction's frames may be those of code that is inlined here.
            let has_line = |mut frames: Vec<Location>| {
                let own = frames.split_off(frames.len().checked_sub(found.len())?);
                (functions(&own) == functions(&found))
                    .then_some(own)?
                    .into_iter()
                    .next()
                    .filter(|it| it.source.is_some())
            };
            if let Some(near) =
                nearby.into_iter().find_map(|address| has_line(self.inlined_frames(file, address)))
            {
                found[0] = Location { is_near: true, ..near };
            }
        }
        found.retain(|location| location.source.is_some());
        if found.is_empty() {
            found.push(Location { lacks_debug_info, ..Location::default() });
        }
        let complete = |it: Location| Location {
            function: it.function.or(symbol.clone()),
            address: address.clone(),
            ..it
        };
        found.into_iter().map(complete).collect()
    }

    /// Innermost first, with what the debug information says.
    fn inlined_frames(&mut self, file: &Path, address: u64) -> Vec<Location> {
        let mut found = Vec::new();
        if let Some(Ok(mut inlined)) = self.loader(file).map(|loader| loader.find_frames(address)) {
            while let Ok(Some(inner)) = inlined.next() {
                let at = inner.location.as_ref();
                found.push(Location {
                    function: inner
                        .function
                        .and_then(|name| name.raw_name().ok().map(|name| display_name(&name))),
                    source: at.and_then(|at| Some((at.file?.into(), at.line.filter(|&line| line > 0)?))),
                    column: at.and_then(|at| at.column).unwrap_or(0),
                    ..Location::default()
                });
            }
        }
        found
    }

    fn loader(&mut self, file: &Path) -> Option<&Loader> {
        self.loaders.entry(file.into()).or_insert_with(|| Loader::new(file).ok()).as_ref()
    }

    /// The function's name, and the text for `Location::address`.
    fn host_symbol(&mut self, frame: &Frame) -> (Option<String>, String) {
        let functions = self
            .host_functions
            .entry(frame.file.clone().into())
            .or_insert_with(|| host_functions(frame.file.as_ref()).unwrap_or_default());
        // In a stripped file, the nearest symbol is often another function's.
        let enclosing = functions.iter().find(|(addresses, _)| addresses.contains(&frame.address));
        let symbol = enclosing.map(|(_, name)| display_name(name));
        let mut address = format!("{}+{:#x}", frame.file.display(), frame.address);
        if let Some(symbol) = &symbol {
            address += &format!(" in {symbol}");
        }
        (symbol, address)
    }

    /// The same for a frame in a code object.
    fn device_symbol(&mut self, frame: &Frame) -> (Option<String>, String) {
        let load = || CodeObject::parse(fs::read(&frame.file).ok()?).ok();
        let described =
            self.objects.entry(frame.file.clone().into()).or_insert_with(load).as_ref().and_then(|object| {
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
