//! The form of the API list. Exports, symbol versions, logging, `hipGetProcAddress`, the support table in the
//! docs and the bad-argument test all come from it.

use std::ffi::c_void;
use std::mem::offset_of;

use crate::api::ENTRIES;

/// The HIP version that a caller was built for. The same names differ between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Major {
    Hip5 = 5,
    Hip6,
    Hip7,
}

/// The C functions of one entry point: for HIP 5, 6 and 7, and for the version that `COXA_HIP_VERSION` names.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Columns(pub [*const c_void; 4]);

// SAFETY: the pointers are to code.
unsafe impl Sync for Columns {}

/// Added to a column's number, which is its major or else 0, for the `_spt` form of a call.
pub(crate) const PER_THREAD: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Full,
    /// Works, but a user should know this.
    Note(&'static str),
    /// Returns `hipErrorNotSupported`. Names the feature.
    Refused(&'static str),
}

#[derive(Clone, Copy, Debug)]
pub struct Parameter {
    pub name: &'static str,
    pub type_name: &'static str,
    pub bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub name: &'static str,
    /// The symbol version, without its `hip_`.
    pub version: &'static str,
    /// The version of the `_spt` twin, in which the null stream is the thread's own.
    pub twin_version: Option<&'static str>,
    /// Other symbols for the same function, in the same version.
    pub aliases: &'static [&'static str],
    pub parameters: &'static [Parameter],
    /// Whether it returns a `hipError_t`.
    pub returns_error: bool,
    pub support: Support,
    pub(crate) columns: Columns,
    pub(crate) twin_columns: Columns,
}

impl Entry {
    pub(crate) const fn new(
        name: &'static str,
        version: &'static str,
        parameters: &'static [Parameter],
        columns: Columns,
    ) -> Self {
        Self {
            name,
            version,
            twin_version: None,
            aliases: &[],
            parameters,
            returns_error: true,
            support: Support::Full,
            columns,
            twin_columns: columns,
        }
    }

    pub(crate) const fn note(self, note: &'static str) -> Self {
        Self { support: Support::Note(note), ..self }
    }

    pub(crate) const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

/// One symbol of the thin libraries.
#[derive(Clone)]
pub struct Export {
    pub name: String,
    pub version: &'static str,
    pub entry: &'static Entry,
    columns: &'static Columns,
    columns_offset: usize,
}

impl Export {
    pub fn function(&self, major: Option<Major>) -> *const c_void {
        self.columns.0[column(major)]
    }

    /// Where the pointer to [`function`](Self::function) lies in the exported table.
    pub fn table_offset(&self, major: Option<Major>) -> usize {
        self.columns_offset + column(major) * size_of::<*const c_void>()
    }
}

fn column(major: Option<Major>) -> usize {
    major.map_or(3, |major| major as usize - Major::Hip5 as usize)
}

pub fn exports() -> impl Iterator<Item = Export> {
    ENTRIES.iter().enumerate().flat_map(|(index, entry)| {
        let export = move |name, version, columns, offset| Export {
            name,
            version,
            entry,
            columns,
            columns_offset: index * size_of::<Entry>() + offset,
        };
        let twin = entry.twin_version.map(|version| {
            export(
                format!("{}_spt", entry.name),
                version,
                &entry.twin_columns,
                offset_of!(Entry, twin_columns),
            )
        });
        let names = std::iter::once(&entry.name).chain(entry.aliases);
        names
            .map(move |&name| export(name.into(), entry.version, &entry.columns, offset_of!(Entry, columns)))
            .chain(twin)
    })
}

/// Declares a call that returns a `hipError_t`. The body gives a `Result<()>`.
///
/// ```text
/// api!(hipMemset, "4.2", twin = "5.2", |target: Address, value: i32, bytes: usize| fill(...))
/// ```
macro_rules! api {
    ($name:ident, $version:literal, $(twin = $twin:literal,)? || $body:expr) => {
        api!($name, $version, $(twin = $twin,)? | | $body)
    };
    ($name:ident, $version:literal, $(twin = $twin:literal,)? |$($argument:ident: $type:ty),*| $body:expr) => {{
        #[allow(clippy::too_many_arguments, reason = "the signature is HIP's")]
        fn enter(column: u8, $($argument: $type),*) -> i32 {
            let describe = || $crate::call::describe(&[$((stringify!($argument), &$argument)),*]);
            $crate::call::with_status(stringify!($name), column, &describe, &|| $body)
        }
        extern "C" fn function<const COLUMN: u8>($($argument: $type),*) -> i32 {
            enter(COLUMN, $($argument),*)
        }
        $crate::Entry {
            $(twin_version: Some($twin), twin_columns: columns!(function, $crate::entry::PER_THREAD),)?
            ..$crate::Entry::new(stringify!($name), $version, parameters!($($argument: $type),*), columns!(function, 0))
        }
    }};
}

/// Declares a call that returns something else, and leaves the thread's last error alone. The body gives a
/// `Result` of the type; after an error, the call returns the fallback. It runs in a forked child too.
///
/// ```text
/// value_api!(hipGetStreamDeviceId, "4.2", i32, -1, |stream: StreamHandle| Ok(...))
/// ```
macro_rules! value_api {
    ($name:ident, $version:literal, $result:ty, $fallback:expr, || $body:expr) => {
        value_api!($name, $version, $result, $fallback, | | $body)
    };
    ($name:ident, $version:literal, $result:ty, $fallback:expr, |$($argument:ident: $type:ty),*| $body:expr) => {{
        fn enter(column: u8, $($argument: $type),*) -> Option<$result> {
            let describe = || $crate::call::describe(&[$((stringify!($argument), &$argument)),*]);
            $crate::call::with_value(stringify!($name), column, &describe, &|| $body)
        }
        extern "C" fn function<const COLUMN: u8>($($argument: $type),*) -> $result {
            enter(COLUMN, $($argument),*).unwrap_or($fallback)
        }
        $crate::Entry {
            returns_error: false,
            ..$crate::Entry::new(stringify!($name), $version, parameters!($($argument: $type),*), columns!(function, 0))
        }
    }};
}

/// Declares the calls of a feature that Coxa lacks, as a slice of entries.
macro_rules! refused {
    ($feature:literal; $($name:ident $version:literal $(twin $twin:literal)? $(alias $alias:literal)?,)*) => {
        &[$({
            extern "C" fn function<const COLUMN: u8>() -> i32 {
                $crate::call::refuse(stringify!($name), COLUMN, $feature)
            }
            $crate::Entry {
                $(twin_version: Some($twin),)?
                $(aliases: &[$alias],)?
                support: $crate::Support::Refused($feature),
                ..$crate::Entry::new(stringify!($name), $version, &[], columns!(function, 0))
            }
        },)*]
    };
}

macro_rules! columns {
    ($function:ident, $flags:expr) => {
        $crate::entry::Columns([
            $function::<{ 5 + $flags }> as *const _,
            $function::<{ 6 + $flags }> as *const _,
            $function::<{ 7 + $flags }> as *const _,
            $function::<{ $flags }> as *const _,
        ])
    };
}

macro_rules! parameters {
    ($($argument:ident: $type:ty),*) => {
        &[$($crate::Parameter {
            name: stringify!($argument),
            type_name: stringify!($type),
            bytes: size_of::<$type>(),
        }),*]
    };
}
