//! Each type of node has up to three calls that take the same parameters, and differ in where those go.

use coxa_runtime::graph::{Content, Kind};
use coxa_runtime::{Result, ensure};

use super::executable::ExecutableHandle;
use super::{GraphHandle, NodeHandle, Nodes, read_nodes, transfer_nodes};

#[derive(Clone, Copy)]
pub enum Place {
    New { result: Nodes, graph: GraphHandle, dependencies: Nodes, count: usize },
    Node(NodeHandle),
    Executable(ExecutableHandle, NodeHandle),
}

impl Place {
    pub fn put(self, content: Content) -> Result<()> {
        match self {
            Self::New { result, graph, dependencies, count } => {
                let (graph, dependencies) = (graph.resolve()?, read_nodes(dependencies, count)?);
                result.write_with(|| Ok(NodeHandle(graph.add(&dependencies, content)?.0)))
            }
            Self::Node(node) => node.id().replace(content),
            Self::Executable(executable, node) => {
                let executable = executable.resolve()?;
                if content.kind() == Kind::Copy {
                    let kinds = [&executable.content(node.id())?, &content].map(transfer_nodes::stated_kind);
                    let differs = matches!(kinds, [Some(old), Some(new)] if old != new);
                    ensure!(!differs, InvalidValue, "the hipMemcpyKind cannot change in an executable graph");
                }
                executable.replace(node.id(), content)
            }
        }
    }

    /// The node's content before the call.
    pub fn content(self) -> Result<Option<Content>> {
        match self {
            Self::New { .. } => Ok(None),
            Self::Node(node) => node.id().content().map(Some),
            Self::Executable(executable, node) => executable.resolve()?.content(node.id()).map(Some),
        }
    }
}

/// Declares a call that adds a node, sets one, or sets one in an executable graph. The function gets the
/// [`Place`] and the parameters listed.
macro_rules! node_api {
    (add $name:ident, $version:literal, $function:ident($($argument:ident: $type:ty),*)) => {
        api!($name, $version, |result: Nodes, graph: GraphHandle, dependencies: Nodes, count: usize $(, $argument: $type)*| {
            $function(Place::New { result, graph, dependencies, count } $(, $argument)*)
        })
    };
    (set $name:ident, $version:literal, $function:ident($($argument:ident: $type:ty),*)) => {
        api!($name, $version, |node: NodeHandle $(, $argument: $type)*| $function(Place::Node(node) $(, $argument)*))
    };
    (update $name:ident, $version:literal, $function:ident($($argument:ident: $type:ty),*)) => {
        api!($name, $version, |executable: ExecutableHandle, node: NodeHandle $(, $argument: $type)*| {
            $function(Place::Executable(executable, node) $(, $argument)*)
        })
    };
}

/// Declares several such calls with one list of parameters, as a slice of entries.
macro_rules! node_apis {
    ($($function:ident $parameters:tt: $($verb:ident $name:ident $version:literal),+;)*) => {
        &[$($(node_api!($verb $name, $version, $function $parameters),)+)*]
    };
}
