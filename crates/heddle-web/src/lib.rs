//! The daemons' HTTP routes. Nothing here knows how decisions are made.

mod node;
mod rm;
mod server;

use heddle_nm::NodeManager;
use heddle_rm::ResourceManager;

/// Serves a node's routes on its web port until the node shuts down. Spawn the future.
pub fn serve_node(node: &NodeManager) -> impl Future<Output = ()> + Send + use<> {
    server::serve(node.web_listener(), node::routes(node.logs()), server::Limits::default(), node.stopping())
}

/// Serves the RM's routes on its web port until it shuts down. Spawn the future.
pub fn serve_rm(manager: &ResourceManager) -> impl Future<Output = ()> + Send + use<> {
    server::serve(manager.web_listener(), rm::routes(manager.view()), server::Limits::default(), manager.stopping())
}
