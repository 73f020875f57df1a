//! The daemons' HTTP routes. Nothing here knows how decisions are made.

mod node;
mod server;

use heddle_nm::NodeManager;

/// Serves a node's routes on its web port until the node shuts down. Spawn the future.
pub fn serve_node(node: &NodeManager) -> impl Future<Output = ()> + Send + use<> {
    server::serve(node.web_listener(), node::routes(node.logs()), server::Limits::default(), node.stopping())
}
