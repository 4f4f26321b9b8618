//! Each type of node has up to three calls with the same parameters: one adds a node, one changes it in its graph,
//! and one changes it in an executable graph. One function serves all three, given a [`NodeTarget`].

use coxa_runtime::graph::{Content, Kind};
use coxa_runtime::{Result, ensure};

use super::executable::ExecutableHandle;
use super::{GraphHandle, NodeHandle, Nodes, read_nodes, transfer_nodes};

/// Where a call puts a node's content.
#[derive(Clone, Copy)]
pub enum NodeTarget {
    New { result: Nodes, graph: GraphHandle, dependencies: Nodes, count: usize },
    Node(NodeHandle),
    Executable(ExecutableHandle, NodeHandle),
}

impl NodeTarget {
    pub fn put(self, content: Content) -> Result<()> {
        match self {
            Self::New { result, graph, dependencies, count } => {
                let graph = graph.resolve()?;
                let dependencies = read_nodes(dependencies, count)?;
                result.write_with(|| Ok(NodeHandle(graph.add(&dependencies, content)?.0)))
            }
            Self::Node(node) => node.id().replace(content),
            Self::Executable(executable, node) => {
                let executable = executable.resolve()?;
                if content.kind() == Kind::Copy {
                    let kinds = [&executable.content(node.id())?, &content].map(transfer_nodes::given_kind);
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
/// [`NodeTarget`] and the parameters listed.
macro_rules! node_api {
    (add $name:ident, $version:literal, $support:expr, $function:ident($($argument:ident: $type:ty),*)) => {
        api!(
            $name, $version, $support,
            |result: Nodes, graph: GraphHandle, dependencies: Nodes, count: usize $(, $argument: $type)*|
                $function(NodeTarget::New { result, graph, dependencies, count } $(, $argument)*)
        )
    };
    (set $name:ident, $version:literal, $support:expr, $function:ident($($argument:ident: $type:ty),*)) => {
        api!($name, $version, $support, |node: NodeHandle $(, $argument: $type)*| {
            $function(NodeTarget::Node(node) $(, $argument)*)
        })
    };
    (update $name:ident, $version:literal, $support:expr, $function:ident($($argument:ident: $type:ty),*)) => {
        api!($name, $version, $support, |executable: ExecutableHandle, node: NodeHandle $(, $argument: $type)*| {
            $function(NodeTarget::Executable(executable, node) $(, $argument)*)
        })
    };
}

/// Declares such calls, as a slice of entries. Each has a verb, its name, its symbol version and its support.
macro_rules! node_apis {
    ($($function:ident $parameters:tt: $($verb:ident $name:ident $version:literal $support:expr),+;)*) => {
        &[$($(node_api!($verb $name, $version, $support, $function $parameters),)+)*]
    };
}
