//! What a node does.

use std::any::Any;
use std::sync::Arc;

use super::{Graph, GraphMemory};
use crate::{
    Command, Context, Event, Fill, HostFunction, Launch, MemoryKind, Result, Stream, Transfer, memory,
};

#[derive(Clone)]
pub enum Operation {
    Empty,
    Launch(Arc<Launch>),
    Copy(Transfer),
    Fill(Fill),
    Host(HostFunction),
    /// A batch memory operation: waits for, and writes of, single words.
    Words(Arc<[Command]>),
    /// The node owns this graph.
    Child(Graph),
    RecordEvent(Arc<Event>),
    WaitEvent(Arc<Event>),
    Allocate(Arc<GraphMemory>),
    Free(Arc<GraphMemory>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Empty,
    Launch,
    Copy,
    Fill,
    Host,
    Words,
    Child,
    RecordEvent,
    WaitEvent,
    Allocate,
    Free,
}

/// The parameters as the API's caller gave them, kept so that the API can return them.
pub type Description = Arc<dyn Any + Send + Sync>;

#[derive(Clone)]
pub struct Content {
    pub operation: Operation,
    pub description: Option<Description>,
}

impl Content {
    pub fn described(operation: Operation, description: impl Any + Send + Sync) -> Self {
        Self { operation, description: Some(Arc::new(description)) }
    }

    pub fn description<T: Any>(&self) -> Option<&T> {
        self.description.as_deref()?.downcast_ref()
    }

    pub fn kind(&self) -> Kind {
        match self.operation {
            Operation::Empty => Kind::Empty,
            Operation::Launch(_) => Kind::Launch,
            Operation::Copy(_) => Kind::Copy,
            Operation::Fill(_) => Kind::Fill,
            Operation::Host(_) => Kind::Host,
            Operation::Words(_) => Kind::Words,
            Operation::Child(_) => Kind::Child,
            Operation::RecordEvent(_) => Kind::RecordEvent,
            Operation::WaitEvent(_) => Kind::WaitEvent,
            Operation::Allocate(_) => Kind::Allocate,
            Operation::Free(_) => Kind::Free,
        }
    }
}

impl From<Operation> for Content {
    fn from(operation: Operation) -> Self {
        Self { operation, description: None }
    }
}

impl From<Command> for Operation {
    fn from(command: Command) -> Self {
        match command {
            Command::Launch(launch) => Self::Launch(launch),
            Command::Copy(transfer) => Self::Copy(transfer),
            Command::Fill(fill) => Self::Fill(fill),
            Command::Host(function) => Self::Host(function),
            Command::WaitValue(_) | Command::Wait(_) | Command::Timestamp(_) => Self::Words([command].into()),
        }
    }
}

impl Operation {
    /// The device that must run it, if it matters.
    pub(super) fn context(&self) -> Option<&'static Context> {
        match self {
            Self::Launch(launch) => Some(launch.function().context()),
            Self::RecordEvent(event) => Some(event.context()),
            _ => None,
        }
    }

    /// Queues it on a stream that is not capturing. A child graph's nodes are separate steps, so it queues nothing.
    pub(crate) fn submit(&self, stream: &Arc<Stream>) -> Result<()> {
        match self {
            Self::Empty | Self::Child(_) => Ok(()),
            Self::Launch(launch) => stream.submit(Command::Launch(launch.clone())),
            Self::Copy(transfer) if transfer.extent.is_empty() => Ok(()),
            Self::Copy(transfer) => stream.submit(Command::Copy(*transfer)),
            Self::Fill(fill) if fill.extent.is_empty() => Ok(()),
            Self::Fill(fill) => stream.submit(Command::Fill(*fill)),
            Self::Host(function) => stream.submit(Command::Host(function.clone())),
            Self::Words(commands) => commands.iter().try_for_each(|command| stream.submit(command.clone())),
            // An executable graph's node can be given another device's event, after its stream was chosen.
            Self::RecordEvent(event) if event.context() != stream.context() => {
                let own = event.context().legacy_stream();
                own.submit(Command::Wait(stream.mark()?))?;
                event.record(own)
            }
            Self::RecordEvent(event) => event.record(stream),
            Self::WaitEvent(event) => event.enqueue_wait(stream),
            Self::Allocate(memory) => {
                memory.allocate();
                Ok(())
            }
            Self::Free(memory) => memory.take().map(drop),
        }
    }
}

/// Whether the source, and the target, is device memory.
pub fn sides_on_device(transfer: &Transfer) -> [bool; 2] {
    [transfer.source, transfer.target].map(|side| {
        memory::find(side.address).is_some_and(|allocation| allocation.kind == MemoryKind::Device)
    })
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Launch => "kernel",
            Self::Copy => "memcpy",
            Self::Fill => "memset",
            Self::Host => "host",
            Self::Words => "batch memory operation",
            Self::Child => "child graph",
            Self::RecordEvent => "event record",
            Self::WaitEvent => "event wait",
            Self::Allocate => "allocation",
            Self::Free => "free",
        }
    }

    pub fn is_memory(self) -> bool {
        matches!(self, Self::Allocate | Self::Free)
    }

    /// Fails unless a node of this kind is what the call takes.
    pub fn expect(self, wanted: Self) -> Result<()> {
        let found = self.name();
        let name = wanted.name();
        crate::ensure!(
            self == wanted,
            InvalidValue,
            "the node's type is {found}, and this call is for {name}"
        );
        Ok(())
    }
}
