//! The daemons' HTTP routes. Nothing here knows how decisions are made.

mod client;
mod console;
mod guard;
mod jmx;
mod logs;
mod metrics;
mod node;
mod proxy;
mod rest;
mod rm;
mod server;

use heddle_nm::NodeManager;
use heddle_rm::ResourceManager;

use crate::guard::Guard;
use crate::rest::Pace;

/// Serves a node's routes on its web port until the node shuts down. Spawn the future.
pub fn serve_node(node: &NodeManager) -> impl Future<Output = ()> + Send + use<> {
    let routes = node::routes(node.logs()).merge(node::api::routes(node));
    let routes = routes.merge(logs::node::routes(node.logs())).merge(metrics::node::routes(node.meters()));
    let guard = Guard::new(&node.id().host, &node.view().settings().web_access, node.web_address());
    server::serve(node.web_listener(), guard.protect(routes), server::Limits::default(), node.stopping())
}

/// Serves the RM's routes on its web port until it shuts down. Spawn the future.
pub fn serve_rm(manager: &ResourceManager) -> impl Future<Output = ()> + Send + use<> {
    let pace = Pace::default();
    let routes = rm::routes(manager.view(), pace.clone());
    let routes =
        routes.merge(logs::relay::routes(manager.view(), pace.clone())).merge(metrics::rm::routes(manager.view()));
    let routes = routes.merge(proxy::routes(manager.view(), manager.addresses()));
    let routes = routes.merge(console::start(manager.view(), pace, manager.stopping()));
    let view = manager.view();
    let guard = Guard::new(&view.settings().web.host, &view.settings().web_access, manager.addresses().web);
    server::serve(manager.web_listener(), guard.protect(routes), server::Limits::default(), manager.stopping())
}
