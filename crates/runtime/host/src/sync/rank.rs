//! The ranks of the runtime's and the checker's locks, outermost first.
//!
//! A thread may take a lock only if its rank comes after that of every lock that the thread holds. So two locks of
//! one rank are never held together. `docs/locks.md` says why each rank is where it is.

/// A place in the lock order.
pub trait Rank {
    /// The index in this module's list.
    const POSITION: u32;
}

macro_rules! ranks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        enum Position { $($name,)* }

        #[cfg(debug_assertions)]
        pub(super) const NAMES: &[&str] = &[$(stringify!($name),)*];

        $(
            $(#[$doc])*
            pub enum $name {}

            impl Rank for $name {
                const POSITION: u32 = Position::$name as u32;
            }
        )*
    };
}

ranks! {
    /// Held while a graph is launched, which may run and wait for queued work.
    ExecutableGraph,
    /// Held while a device's printf buffer, hostcall buffer or heap is made, which may also wait for queued work.
    ServiceSetup,
    /// The table of stream captures.
    Captures,
    /// A graph's nodes.
    Graph,
    /// Held while a kernel's hostcalls are served.
    Hostcalls,
    /// A list of things that have [`Resource`] locks of their own.
    ResourceList,
    /// The state of one thing. Its holder may call the device, change the memory table and notify the observer.
    Resource,
    /// A stream's commands. Its holder notifies the observer.
    Stream,
    /// The checker's state for one running launch.
    CheckedLaunch,
    /// The checker's state for the process.
    Checker,
    /// A page of the checker's shadow memory.
    ShadowPage,
    /// Its holder does nothing that takes another lock, except to print.
    Leaf,
    /// The last line that was printed.
    Diagnostics,
}
