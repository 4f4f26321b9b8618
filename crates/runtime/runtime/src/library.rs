//! The functions of a driver that is loaded at run time.

/// Declares a struct of C functions, and `from_library` to fill it. The calling crate needs `libloading`.
#[macro_export]
macro_rules! library_functions {
    ($table:ident; $($name:ident($($argument:ty),*) -> $result:ty;)*) => {
        pub struct $table {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl $table {
            fn from_library(library: &'static libloading::Library) -> Result<Self, libloading::Error> {
                // SAFETY: each signature is the one in the library's header.
                unsafe { Ok(Self { $($name: *library.get(stringify!($name).as_bytes())?,)* }) }
            }
        }
    };
}
