//! How an API call is declared. The exports, symbol versions, logging, `hipGetProcAddress`, the support table in
//! the docs and the bad-argument test all come from the one list of these entries.

use std::ffi::c_void;
use std::mem::offset_of;

use crate::api::ENTRIES;

/// The major HIP version that a caller was built for. Some calls, numbers and layouts differ between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AbiVersion {
    Hip5 = 5,
    Hip6,
    Hip7,
}

impl AbiVersion {
    pub(crate) fn from_major(major: u8) -> Option<Self> {
        [Self::Hip5, Self::Hip6, Self::Hip7].into_iter().find(|&version| version as u8 == major)
    }
}

/// Which of a call's C functions the caller used. It is one byte so that it can be a const parameter.
#[derive(Clone, Copy)]
pub(crate) struct Flavor(pub u8);

impl Flavor {
    /// In place of a major version, for the library whose name has none.
    pub const UNVERSIONED: u8 = 0;
    /// Added to the major version for the `_spt` variant.
    pub const SPT: u8 = 0x80;

    pub fn abi_version(self) -> Option<AbiVersion> {
        AbiVersion::from_major(self.0 & !Self::SPT)
    }

    pub fn is_spt(self) -> bool {
        self.0 & Self::SPT != 0
    }
}

/// The C functions of one symbol: for HIP 5, 6 and 7, and for the unversioned library.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Functions(pub [*const c_void; 4]);

// SAFETY: the pointers are to code.
unsafe impl Sync for Functions {}

impl Functions {
    fn index(abi: Option<AbiVersion>) -> usize {
        match abi {
            Some(AbiVersion::Hip5) => 0,
            Some(AbiVersion::Hip6) => 1,
            Some(AbiVersion::Hip7) => 2,
            None => 3,
        }
    }
}

/// How far a call does what HIP documents. Each call states it, and the table in `docs/api.md` shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It acts on every argument as documented.
    Full,
    /// It is accepted, but does less than documented or ignores an argument. The text says what happens.
    Note(&'static str),
    /// It returns `hipErrorNotSupported`. The text names the feature.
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
    /// The ELF symbol version, without its `hip_`.
    pub version: &'static str,
    /// The symbol version of the `_spt` (stream per thread) variant, in which the null stream is the thread's own.
    pub spt_version: Option<&'static str>,
    /// Other symbols for the same function, in the same version.
    pub aliases: &'static [&'static str],
    pub parameters: &'static [Parameter],
    /// Whether it returns a `hipError_t`.
    pub returns_error: bool,
    pub support: Support,
    pub(crate) functions: Functions,
    pub(crate) spt_functions: Functions,
}

impl Entry {
    pub(crate) const fn new(
        name: &'static str,
        version: &'static str,
        support: Support,
        parameters: &'static [Parameter],
        functions: Functions,
    ) -> Self {
        Self {
            name,
            version,
            spt_version: None,
            aliases: &[],
            parameters,
            returns_error: true,
            support,
            functions,
            spt_functions: functions,
        }
    }

    pub(crate) const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }
}

/// One symbol of the stub libraries.
#[derive(Clone)]
pub struct Export {
    pub name: String,
    pub version: &'static str,
    pub entry: &'static Entry,
    functions: &'static Functions,
    functions_offset: usize,
}

impl Export {
    pub fn function(&self, abi: Option<AbiVersion>) -> *const c_void {
        self.functions.0[Functions::index(abi)]
    }

    /// Where the pointer to [`function`](Self::function) lies in the exported table.
    pub fn table_offset(&self, abi: Option<AbiVersion>) -> usize {
        self.functions_offset + Functions::index(abi) * size_of::<*const c_void>()
    }
}

pub fn exports() -> impl Iterator<Item = Export> {
    ENTRIES.iter().enumerate().flat_map(|(index, entry)| {
        let entry_offset = index * size_of::<Entry>();
        let plain = move |&name: &&str| Export {
            name: name.into(),
            version: entry.version,
            entry,
            functions: &entry.functions,
            functions_offset: entry_offset + offset_of!(Entry, functions),
        };
        let spt = entry.spt_version.map(|version| Export {
            name: format!("{}_spt", entry.name),
            version,
            entry,
            functions: &entry.spt_functions,
            functions_offset: entry_offset + offset_of!(Entry, spt_functions),
        });
        std::iter::once(&entry.name).chain(entry.aliases).map(plain).chain(spt)
    })
}

/// Declares a call that returns a `hipError_t`: its name, its symbol version, its [`Support`], the symbol version
/// of its `_spt` variant if it has one, and a body that gives a `Result<()>`.
///
/// ```text
/// api!(hipMemset, "4.2", Full, spt = "5.2", |target: Address, value: i32, bytes: usize| fill(...))
/// ```
macro_rules! api {
    ($name:ident, $version:literal, $support:expr, $(spt = $spt:literal,)? || $body:expr) => {
        api!($name, $version, $support, $(spt = $spt,)? | | $body)
    };
    (
        $name:ident, $version:literal, $support:expr, $(spt = $spt:literal,)?
        |$($argument:ident: $type:ty),*| $body:expr
    ) => {{
        #[allow(clippy::too_many_arguments, reason = "the signature is HIP's")]
        fn enter(flavor: $crate::entry::Flavor, $($argument: $type),*) -> i32 {
            let describe = || $crate::call::describe(&[$((stringify!($argument), &$argument)),*]);
            $crate::call::with_status(stringify!($name), flavor, &describe, &|| $body)
        }
        extern "C" fn function<const FLAVOR: u8>($($argument: $type),*) -> i32 {
            enter($crate::entry::Flavor(FLAVOR), $($argument),*)
        }
        let parameters = parameters!($($argument: $type),*);
        $crate::Entry {
            $(spt_version: Some($spt), spt_functions: functions!(function, $crate::entry::Flavor::SPT),)?
            ..$crate::Entry::new(stringify!($name), $version, $support, parameters, functions!(function, 0))
        }
    }};
}

/// Declares a call that returns something else, and leaves the thread's last error alone. The body gives a
/// `Result` of the type; after an error, the call returns the fallback. It runs in a forked child too.
///
/// ```text
/// value_api!(hipGetStreamDeviceId, "4.2", Full, i32, -1, |stream: StreamHandle| Ok(...))
/// ```
macro_rules! value_api {
    ($name:ident, $version:literal, $support:expr, $result:ty, $fallback:expr, || $body:expr) => {
        value_api!($name, $version, $support, $result, $fallback, | | $body)
    };
    (
        $name:ident, $version:literal, $support:expr, $result:ty, $fallback:expr,
        |$($argument:ident: $type:ty),*| $body:expr
    ) => {{
        fn enter(flavor: $crate::entry::Flavor, $($argument: $type),*) -> Option<$result> {
            let describe = || $crate::call::describe(&[$((stringify!($argument), &$argument)),*]);
            $crate::call::with_value(stringify!($name), flavor, &describe, &|| $body)
        }
        extern "C" fn function<const FLAVOR: u8>($($argument: $type),*) -> $result {
            enter($crate::entry::Flavor(FLAVOR), $($argument),*).unwrap_or($fallback)
        }
        let parameters = parameters!($($argument: $type),*);
        let entry = $crate::Entry::new(stringify!($name), $version, $support, parameters, functions!(function, 0));
        $crate::Entry { returns_error: false, ..entry }
    }};
}

/// Declares the calls of a feature that Coxa lacks, as a slice of entries.
macro_rules! refused {
    ($feature:literal; $($name:ident $version:literal $(alias $alias:literal)?,)*) => {
        &[$({
            extern "C" fn function<const FLAVOR: u8>() -> i32 {
                $crate::call::refuse(stringify!($name), $crate::entry::Flavor(FLAVOR), $feature)
            }
            let support = $crate::Support::Refused($feature);
            $crate::Entry::new(stringify!($name), $version, support, &[], functions!(function, 0))
                $(.aliases(&[$alias]))?
        },)*]
    };
}

/// Instantiates a C function for each ABI version, in the order of [`Functions::index`].
macro_rules! functions {
    ($function:ident, $flags:expr) => {
        $crate::entry::Functions([
            $function::<{ $crate::AbiVersion::Hip5 as u8 + $flags }> as *const _,
            $function::<{ $crate::AbiVersion::Hip6 as u8 + $flags }> as *const _,
            $function::<{ $crate::AbiVersion::Hip7 as u8 + $flags }> as *const _,
            $function::<{ $crate::entry::Flavor::UNVERSIONED + $flags }> as *const _,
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
