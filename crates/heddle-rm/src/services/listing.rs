//! Replies that list many things. They are made in pieces, between which other calls are served.

use bytes::Bytes;
use heddle_wire::fields::Put;
use prost::Message;
use tokio::task::yield_now;

use crate::cluster::Cluster;

/// About a tenth of a millisecond's work.
const PIECE: usize = 32;

/// Encodes each item's report, if it has one, as an entry of a repeated field.
pub(super) async fn list<T, M: Message>(
    cluster: &Cluster,
    field: u32,
    items: &[T],
    report: impl Fn(&T) -> Option<M>,
) -> Bytes {
    let mut out = Vec::new();
    for piece in items.chunks(PIECE) {
        let _bench = cluster.budgets.workbench.lock().await;
        for report in piece.iter().filter_map(&report) {
            out.nested_with(field, |out| report.encode(out).expect("a vector grows"));
        }
        if piece.len() == PIECE {
            yield_now().await;
        }
    }
    out.into()
}
