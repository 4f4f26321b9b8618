//! What a declaration of a setting holds, and how its value is read.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{env, io};

use super::DeviceKind;
use super::syntax::{Kind, Syntax};

/// Declares each setting's static, its field of `Settings` and its entry in `ALL`.
macro_rules! settings {
    ($($audience:expr => {$(
        $(#[doc = $doc:literal])+
        $name:ident => $field:ident: $type:ty {
            variable: $variable:literal,
            syntax: $syntax:expr,
            default: $default:expr,
            $($key:ident: $value:expr,)*
        }
    )*})*) => {
        $($(
            $(#[doc = $doc])+
            #[allow(clippy::needless_update)]
            pub static $name: Setting<$type> = Setting {
                description: Description {
                    $($key: Some($value),)*
                    ..Description::new($variable, concat!($($doc),+), $audience)
                },
                syntax: &$syntax,
                default: $default,
            };
        )*)*

        /// Every setting, in the order of the help and the docs.
        pub static ALL: &[&dyn AnySetting] = &[$($(&$name,)*)*];

        /// The value of every setting.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($($(#[doc = $doc])+ pub $field: $type,)*)*
        }

        impl Settings {
            /// Fails at the first variable with a wrong value.
            pub fn from_environment() -> Result<Self, InvalidValue> {
                Ok(Self { $($($field: $name.read()?,)*)* })
            }
        }
    };
}
pub(super) use settings;

/// Whose setting it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Coxa's own, for its users.
    Users,
    /// One of AMD's runtime that Coxa honours. Programs already run with whatever it holds, so no value is refused.
    Amd,
    /// For the command or the tests to set. It is left out of the help and the docs.
    Internal,
}

/// A setting's names, and the text for its help and docs.
#[derive(Debug)]
pub struct Description {
    pub variable: &'static str,
    pub help: &'static str,
    pub audience: Audience,
    /// The option of `coxa run`, without its dashes.
    pub option: Option<&'static str>,
    /// What happens without the setting, where no single value is the default.
    pub when_unset: Option<&'static str>,
    /// The page under `docs/` that says more.
    pub page: Option<&'static str>,
    /// The one kind of device that it affects. Any other warns that it is set.
    pub only_on: Option<DeviceKind>,
}

impl Description {
    pub(super) const fn new(variable: &'static str, doc_comment: &'static str, audience: Audience) -> Self {
        Self {
            variable,
            help: doc_comment.trim_ascii(),
            audience,
            option: None,
            when_unset: None,
            page: None,
            only_on: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{name} is `{}`, and must be {wanted}", value.escape_debug())]
pub struct InvalidValue {
    /// The option or variable that had the value.
    name: String,
    value: String,
    wanted: String,
}

/// The message for an output file that cannot be written. `name` is the option or variable that named it.
pub fn unwritable(name: &str, path: &Path, cause: &io::Error) -> String {
    format!("{name}: {}: {cause}; it must be a regular file that can be written", path.display())
}

/// A setting whose value is a `T`.
pub struct Setting<T: 'static> {
    pub(super) description: Description,
    pub(super) syntax: &'static dyn Syntax<Value = T>,
    pub(super) default: T,
}

impl<T: Clone> Setting<T> {
    pub fn variable(&self) -> &'static str {
        self.description.variable
    }

    /// The variable's value, or the default if it is unset. Each call reads the environment again.
    pub fn read(&self) -> Result<T, InvalidValue> {
        match self.text() {
            Some(text) => self.parse(self.variable(), &text),
            None => Ok(self.default.clone()),
        }
    }

    /// Like [`read`](Self::read), with the default in place of a wrong value. Use it for paths and AMD's variables,
    /// which cannot be wrong, and in code that runs only once the command or the platform has checked every setting.
    pub fn value(&self) -> T {
        self.read().unwrap_or_else(|_| self.default.clone())
    }

    /// `name` is the option or variable that `text` came from, for the error.
    pub fn parse(&self, name: &str, text: &OsStr) -> Result<T, InvalidValue> {
        self.syntax.parse(text).ok_or_else(|| InvalidValue {
            name: name.into(),
            value: text.to_string_lossy().into_owned(),
            wanted: self.syntax.wanted_in_place_of(text),
        })
    }

    fn text(&self) -> Option<OsString> {
        // An empty list of visible devices is how programs are told that there is no GPU.
        let keeps_empty = self.description.audience == Audience::Amd;
        env::var_os(self.variable())
            .filter(|text| keeps_empty || !text.as_encoded_bytes().trim_ascii().is_empty())
    }
}

/// A setting of any type, for code that goes through all of them.
pub trait AnySetting: Sync {
    fn description(&self) -> &Description;

    fn kind(&self) -> Kind;

    /// What is allowed, in words that can follow "must be".
    fn wanted(&self) -> String;

    /// Every value with its help, if they can be listed. The help may be empty.
    fn choices(&self) -> Vec<(String, &'static str)>;

    /// The default as it would be typed, or else in words.
    fn default_text(&self) -> Option<String>;

    /// Respells `text` in the one way that shell scripts need to know. `name` is as for [`Setting::parse`].
    fn canonical(&self, name: &str, text: &OsStr) -> Result<OsString, InvalidValue>;

    /// The variable's value in that spelling, if it is set.
    fn canonical_variable(&self) -> Result<Option<OsString>, InvalidValue>;

    /// Whether the variable gives something other than the default.
    fn is_changed(&self) -> bool;
}

impl<T: Clone + Sync> AnySetting for Setting<T> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn kind(&self) -> Kind {
        self.syntax.kind()
    }

    fn wanted(&self) -> String {
        self.syntax.wanted()
    }

    fn choices(&self) -> Vec<(String, &'static str)> {
        self.syntax.choices()
    }

    fn default_text(&self) -> Option<String> {
        let text = self.syntax.format(&self.default).to_string_lossy().into_owned();
        if text.is_empty() { self.description.when_unset.map(Into::into) } else { Some(text) }
    }

    fn canonical(&self, name: &str, text: &OsStr) -> Result<OsString, InvalidValue> {
        Ok(self.syntax.format(&self.parse(name, text)?))
    }

    fn canonical_variable(&self) -> Result<Option<OsString>, InvalidValue> {
        self.text().map(|text| self.canonical(self.variable(), &text)).transpose()
    }

    fn is_changed(&self) -> bool {
        self.syntax.format(&self.value()) != self.syntax.format(&self.default)
    }
}
