//! Sorts clang's options by what they can do to the built-in headers.

use std::ffi::OsString;
use std::path::PathBuf;

use super::footprint::is_word_letter;

// With a precompiled header, `-g` would lose the headers' `using` declarations. `-O0` and `-fgpu-rdc` would keep
// the headers' weak functions, which clang then emits in another order. So those three are not here.
const KNOWN_OPTIONS: &str = "-O -O1 -O2 -O3 -Os -Oz -g0 -w -std --std -cuid -nogpulib -fno-gpu-rdc \
    --gpu-max-threads-per-block";
/// These are known with `no-` after the letter too.
const KNOWN_SWITCHES: &str = "-fapprox-func -fassociative-math -fcaret-diagnostics -fcolor-diagnostics \
    -fcuda-flush-denormals-to-zero -fdenormal-fp-math -fexceptions -ffast-math -ffinite-math-only \
    -ffp-contract -fgpu-approx-transcendentals -fgpu-flush-denormals-to-zero \
    -fhip-fp32-correctly-rounded-divide-sqrt -fhonor-infinities -fhonor-nans -finline -fmath-errno \
    -foffload-uniform-block -fPIC -freciprocal-math -frtti -fsigned-zeros -fslp-vectorize \
    -fstrict-aliasing -ftrapping-math -funroll-loops -funsafe-math-optimizations -fuse-cuid -fvectorize \
    -mamdgpu-ieee -mcode-object-version -mcumode -mprintf-kind -mtgsplit -munsafe-fp-atomics \
    -mwavefrontsize64";
/// These take a value, in the same argument or the next.
const WITH_VALUE: [&str; 6] = ["-D", "-U", "-I", "-isystem", "-iquote", "-idirafter"];

#[derive(Default)]
pub(super) struct Sorted {
    /// The headers are compiled with these, so they are part of the key.
    pub fixed: Vec<String>,
    pub macros: Vec<Macro>,
    pub folders: Vec<Folder>,
}

/// A `-D` or `-U`.
pub(super) struct Macro {
    pub option: String,
    pub name: String,
    /// Whether the headers are compiled with it. If not, clang defines it after them.
    pub is_early: bool,
}

/// A folder that clang searches for headers.
pub(super) struct Folder {
    pub path: PathBuf,
    /// Clang ignores such a folder if it is a system folder too.
    pub is_from_i: bool,
}

impl Sorted {
    /// `None` if any option is not known to mean the same with a precompiled header.
    pub fn new(options: &[OsString]) -> Option<Self> {
        let mut sorted = Self::default();
        let mut options = options.iter().map(|option| option.to_str());
        while let Some(option) = options.next() {
            let option = option?;
            if let Some(flag) = WITH_VALUE.into_iter().find(|flag| option.starts_with(flag)) {
                let value = if option == flag { options.next()?? } else { &option[flag.len()..] };
                match flag {
                    "-D" | "-U" => sorted.add_macro(flag, value),
                    // These are other options, or stand for the system's root.
                    _ if value.starts_with(['-', '=', '$']) => return None,
                    _ => sorted.folders.push(Folder { path: value.into(), is_from_i: flag == "-I" }),
                }
            } else if option == "-include" {
                // Clang reads the file after the built-in headers.
                options.next()??;
            } else if option == "-mllvm" {
                sorted.fixed.extend([option, options.next()??].map(String::from));
            } else if is_known(option) {
                sorted.fixed.push(option.into());
            } else {
                return None;
            }
        }
        Some(sorted)
    }

    fn add_macro(&mut self, flag: &str, text: &str) {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.bytes().all(is_word_letter)
            && !value.contains(['\\', '\n', '\r'])
            && !value.contains("/*")
            && (flag == "-D" || name == text);
        // The footprint would show that the headers test it, but only after they were compiled without it.
        let mut is_early = !is_plain || name == "NDEBUG";
        // Clang would merge the two, and lose its warning.
        let name = name.split('(').next().unwrap_or_default();
        for same in self.macros.iter_mut().filter(|other| other.name == name) {
            (same.is_early, is_early) = (true, true);
        }
        self.macros.push(Macro { option: format!("{flag}{text}"), name: name.into(), is_early });
    }

    /// The options that the headers are compiled with.
    pub fn early(&self) -> Vec<&str> {
        let macros = self.macros.iter().filter(|it| it.is_early).map(|it| &it.option);
        self.fixed.iter().chain(macros).map(String::as_str).collect()
    }
}

fn is_known(option: &str) -> bool {
    let name = option.split('=').next().unwrap_or_default();
    let has = |list: &str, name: &str| list.split(' ').any(|known| known == name);
    // `-Wp,` and its like pass on any option.
    let is_warning = option.starts_with("-W") && !option.contains(',');
    let switch = name.replacen("-fno-", "-f", 1).replacen("-mno-", "-m", 1);
    is_warning || has(KNOWN_OPTIONS, name) || has(KNOWN_SWITCHES, &switch)
}
