//! The sizes of containers, with the parts of messages that depend on nothing else.

use std::sync::LazyLock;

use heddle_wire::fields::Put;
use heddle_wire::proto::{self, ContainerState};
use prost::Message;

pub(crate) struct Shape {
    pub(crate) mib: u64,
    size: Vec<u8>,
    /// This and the next are a container's status, apart from its id.
    pub(crate) running: Vec<u8>,
    pub(crate) complete: Vec<u8>,
}

static SHAPES: LazyLock<[Shape; 3]> = LazyLock::new(|| [1024, 2048, 4096].map(Shape::new));

const NOT_EXITED: i64 = -1000;

impl Shape {
    pub(crate) fn of_app(app: usize) -> &'static Shape {
        &SHAPES[app % SHAPES.len()]
    }

    pub(crate) fn smallest() -> &'static Shape {
        &SHAPES[0]
    }

    /// Appends a row of demand to an `AllocateRequest`.
    pub(crate) fn ask(&self, request: &mut Vec<u8>, place: &str, count: usize) {
        let mut ask = Vec::with_capacity(96);
        ask.nested(1, &proto::Priority::from(1).encode_to_vec()).nested(2, place.as_bytes()).nested(3, &self.size);
        let (relax_locality, request_id) = (1, 0);
        ask.number(4, count as i64).number(5, relax_locality).number(8, request_id);
        request.nested(1, &ask);
    }

    fn new(mib: u64) -> Shape {
        let size = resource(mib, 1);
        let status = |state: ContainerState, exit_status: i64| {
            let mut status = Vec::new();
            status.number(2, state as i64).nested(3, b"").number(4, exit_status);
            status.nested(5, &size).number(6, proto::Execution::Guaranteed as i64);
            status
        };
        let (running, complete) = (status(ContainerState::Running, NOT_EXITED), status(ContainerState::Complete, 0));
        Shape { mib, size, running, complete }
    }
}

/// A size at the length that Hadoop's daemons and clients give it: each amount once by number and once by name.
pub(crate) fn resource(mib: u64, vcores: u64) -> Vec<u8> {
    let mut size = Vec::new();
    size.number(1, mib as i64).number(2, vcores as i64);
    for (name, amount, units) in [("memory-mb", mib, "Mi"), ("vcores", vcores, "")] {
        let mut named = Vec::new();
        named.nested(1, name.as_bytes()).number(2, amount as i64).nested(3, units.as_bytes());
        size.nested(3, named.number(4, proto::ResourceKind::Countable as i64));
    }
    size
}
